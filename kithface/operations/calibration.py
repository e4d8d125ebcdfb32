"""Stores or removes a background for the model that serves."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, Engine

from kithface.common.names import normalize_name, validate_name
from kithface.common.progress import ProgressCallback
from kithface.datasets.footage import BACKGROUND_NAME, is_footage
from kithface.datasets.readers.dispatch import is_importable
from kithface.datasets.readers.entries import SkippedFile
from kithface.datasets.shards import NamedDataset
from kithface.encoders.inference import Embedder
from kithface.errors import KithfaceError, NotFoundError
from kithface.gallery import OperatingPoint
from kithface.gallery.calibrated.background import MIN_BACKGROUND_IDENTITIES
from kithface.operations.background_embeddings import embed_background_identities
from kithface.operations.dataset_import import stage_dataset
from kithface.operations.footage_import import extract_passers_by
from kithface.operations.footage_retention import expire_footage
from kithface.operations.gallery_cache import GalleryCache
from kithface.operations.promotion import PromotionService
from kithface.store import audit_log
from kithface.store.backgrounds import (
    ALL_CAMERAS,
    BackgroundEmbeddings,
    delete_background,
    store_background,
)
from kithface.store.catalog import DatasetCatalog
from kithface.store.database import open_database
from kithface.store.gallery_state import increment_gallery_version
from kithface.video.tracking.tracklet_builder import NO_TIMEOUT, TrackletBuilder
from kithface.vision.detect import Detector
from kithface.workspace import Workspace, get_current_username


@dataclass(frozen=True, kw_only=True)
class Calibration:
    before: OperatingPoint
    after: OperatingPoint
    dataset_name: str | None = None
    """None if no data set was stored."""
    is_footage: bool = False
    person_count: int = 0
    skipped: Sequence[SkippedFile] = ()


def calibrate(
    workspace: Workspace,
    source: str,
    camera_name: str | None,
    aligned: bool,
    progress: ProgressCallback,
    dry_run: bool = False,
) -> Calibration:
    """`source` is a data set's name, or a path, which becomes a data set only if it is accepted."""
    engine, camera_key = open_database(workspace), _get_camera_key(camera_name)
    catalog = DatasetCatalog(workspace, engine)
    source_path = _find_source_path(catalog, source)
    PromotionService(workspace, progress).reconcile_gallery()
    expire_footage(workspace, engine)
    cache = GalleryCache(engine, workspace.config)
    with workspace.lock_stored_data(), ExitStack() as stack:
        matcher = cache.get_synced_matcher()
        embedder = Embedder.for_best_device(cache.model.load_encoder(workspace.storage))
        if source_path is None:
            (name, dataset), skipped = catalog.get(source), []
        else:
            if not is_importable(source_path):
                crop_directory = stack.enter_context(workspace.create_scratch_directory())
                # Without a timeout, a person who returns stays one tracklet. Counted twice, they
                # would lower the threshold.
                detector = Detector(workspace.read_detector())
                builder = TrackletBuilder(
                    detector, embedder.embed, cache.model.impostors, NO_TIMEOUT
                )
                _check_person_count(
                    extract_passers_by(source_path, builder, matcher, crop_directory, progress)
                )
                source_path, aligned = crop_directory, True
            staged = stack.enter_context(
                stage_dataset(workspace, catalog, source_path, aligned, progress)
            )
            name = f"{BACKGROUND_NAME} {camera_key}".strip()
            dataset, skipped = staged.dataset, staged.skipped
        embeddings = embed_background_identities(dataset, embedder, matcher, progress)
        _check_person_count(len(embeddings))
        before, after = _preview_change(workspace, engine, cache, camera_key, embeddings)
        if not dry_run:
            if source_path:
                dataset = catalog.register(name, dataset)
            with engine.begin() as connection:
                version = increment_gallery_version(connection, cache.epoch)
                directory = dataset.location.relative
                store_background(connection, camera_key, directory, embeddings, version)
                _log_change(connection, camera_key, name, before, after)
        return Calibration(
            before=before,
            after=after,
            dataset_name=None if dry_run and source_path else name,
            is_footage=is_footage(NamedDataset(name, dataset)),
            person_count=len(embeddings),
            skipped=skipped,
        )


def remove_background(
    workspace: Workspace, camera_name: str | None, progress: ProgressCallback, dry_run: bool = False
) -> Calibration:
    """Its data set is kept."""
    engine, camera_key = open_database(workspace), _get_camera_key(camera_name)
    PromotionService(workspace, progress).reconcile_gallery()
    cache = GalleryCache(engine, workspace.config)
    if camera_key not in cache.list_calibrated_cameras():
        subject = f"The camera {camera_key!r} has no" if camera_key else "There is no shared"
        raise NotFoundError(f"{subject} background. See `kithface thresholds`.")
    before, after = _preview_change(workspace, engine, cache, camera_key, {})
    if not dry_run:
        with engine.begin() as connection:
            increment_gallery_version(connection)
            delete_background(connection, camera_key)
            _log_change(connection, camera_key, None, before, after)
    return Calibration(before=before, after=after)


def _get_camera_key(camera_name: str | None) -> str:
    return normalize_name(validate_name(camera_name)) if camera_name else ALL_CAMERAS


def _find_source_path(catalog: DatasetCatalog, source: str) -> Path | None:
    """None if `source` names a data set."""
    try:
        catalog.get(source)
    except NotFoundError:
        if Path(source).exists():
            return Path(source)
        raise
    return None


def _preview_change(
    workspace: Workspace,
    engine: Engine,
    cache: GalleryCache,
    camera_key: str,
    embeddings: BackgroundEmbeddings,
) -> tuple[OperatingPoint, OperatingPoint]:
    """The operating point now, and with `embeddings` as the camera's background."""
    preview = GalleryCache(engine, workspace.config, {camera_key: embeddings})
    return (
        cache.compute_operating_point(camera_key or None),
        preview.compute_operating_point(camera_key or None),
    )


def _log_change(
    connection: Connection,
    camera_key: str,
    dataset_name: str | None,
    before: OperatingPoint,
    after: OperatingPoint,
) -> None:
    thresholds = {"threshold_before": before.threshold, "threshold": after.threshold}
    subject = camera_key or "all cameras"
    audit_log.append_entry(
        connection,
        "calibration",
        subject,
        dataset=dataset_name,
        by=get_current_username(),
        **thresholds,
    )


def _check_person_count(person_count: int) -> None:
    if person_count < MIN_BACKGROUND_IDENTITIES:
        raise KithfaceError(
            f"A background needs at least {MIN_BACKGROUND_IDENTITIES} people who are not "
            f"enrolled, and this has {person_count}. Several hundred are better."
        )
