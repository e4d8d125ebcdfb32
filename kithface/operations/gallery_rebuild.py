"""Rebuilds the gallery from its crops for another model, while the old model serves."""

from sqlalchemy import Connection, Engine

from kithface.common.hardware import get_cpu_count
from kithface.common.parallel import map_in_order
from kithface.common.progress import ProgressCallback, ignore_progress
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import Dataset
from kithface.encoders.inference import Embedder
from kithface.gallery import Context, Ensemble, Matcher, Rule, enroll, learn, refit
from kithface.operations.background_embeddings import embed_background_identities
from kithface.store import audit_log
from kithface.store.backgrounds import (
    BackgroundEmbeddings,
    list_background_sources,
    store_background,
)
from kithface.store.gallery_state import (
    increment_gallery_version,
    read_gallery_version,
    start_epoch,
)
from kithface.store.people import iter_changed_people, read_crops_by_decision, store_ensemble
from kithface.store.serving_model import ServingModel

_PREBUILD_PASSES = 3


class GalleryRebuilder:
    """The result stays in memory until `swap`, so an interruption changes nothing."""

    def __init__(
        self, engine: Engine, storage: StoragePath, model: ServingModel, rule: Rule
    ) -> None:
        self._engine, self._storage, self._model, self._rule = engine, storage, model, rule
        self._embedder = Embedder.for_best_device(model.load_encoder(storage))
        self._matcher = Matcher(rule=rule, impostors=model.impostors)
        self._revisions: dict[str, int] = {}
        self._ensembles: dict[str, Ensemble] = {}
        self._backgrounds: dict[str, tuple[str, BackgroundEmbeddings]] = {}
        self._applied_version = -1

    def prebuild_gallery(self, progress: ProgressCallback) -> None:
        """Each pass covers the writes made during the last, so that few are left for `swap`."""
        for _ in range(_PREBUILD_PASSES):
            with self._engine.connect() as connection:
                self._apply_changes(connection, progress)

    def swap(self, **log_details: object) -> None:
        """One transaction, which blocks other writers."""
        with self._engine.begin() as connection:
            version = increment_gallery_version(connection)
            self._apply_changes(connection, ignore_progress)
            for person_id, ensemble in self._ensembles.items():
                store_ensemble(connection, person_id, self._revisions[person_id], ensemble, version)
            for source in list_background_sources(connection):
                directory, embeddings = self._backgrounds[source.camera_key]
                store_background(connection, source.camera_key, directory, embeddings, version)
            start_epoch(connection, self._model, self._rule)
            audit_log.append_entry(connection, "promotion", self._model.version, **log_details)

    def _apply_changes(self, connection: Connection, progress: ProgressCallback) -> None:
        after_version = self._applied_version
        self._applied_version = read_gallery_version(connection)
        revisions = {p.id: p.revision for p in iter_changed_people(connection, after_version)}
        # One person has too few crops to occupy several cores, so people are embedded in parallel.
        crops = (read_crops_by_decision(connection, person_id) for person_id in revisions)
        ensembles = map_in_order(self._build_ensemble, crops, get_cpu_count(), 2 * get_cpu_count())
        for index, (person_id, ensemble) in enumerate(zip(revisions, ensembles, strict=True)):
            progress("Rebuilding the gallery", index, len(revisions))
            if ensemble:
                self._ensembles[person_id] = ensemble
                self._revisions[person_id] = revisions[person_id]
                self._refit_ensemble(person_id)
            elif self._ensembles.pop(person_id, None):
                self._matcher.remove(person_id)
        for person_id in self._matcher.stale():
            self._refit_ensemble(person_id)
        for camera_key, directory, version in list_background_sources(connection):
            if version > after_version:
                dataset = Dataset.open(self._storage / directory)
                embeddings = embed_background_identities(
                    dataset, self._embedder, self._matcher, progress
                )
                self._backgrounds[camera_key] = directory, embeddings

    def _build_ensemble(self, crops_by_decision: dict[str | None, list[bytes]]) -> Ensemble | None:
        if not crops_by_decision:
            return None
        embed = self._embedder.embed_encoded_images
        ensemble = enroll(None, embed(crops_by_decision[None]), Context())
        for decision_id, crops in crops_by_decision.items():
            if decision_id is not None:
                ensemble = learn(ensemble, embed(crops), decision_id, Context())
        return ensemble

    def _refit_ensemble(self, person_id: str) -> None:
        ensemble = refit(self._ensembles[person_id], self._matcher.context(person_id))
        self._ensembles[person_id] = ensemble
        self._matcher.put(person_id, ensemble.packed())
