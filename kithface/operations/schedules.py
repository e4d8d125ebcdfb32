"""Adds and removes onboarding schedules, and imports what is new in their directories."""

import shutil
from dataclasses import replace
from pathlib import Path

from kithface.common.names import normalize_name, validate_name
from kithface.common.progress import ignore_progress
from kithface.common.storage_path import StoragePath
from kithface.datasets.readers.face_conversion import FaceCropper, convert_crop
from kithface.datasets.source_cache import SourceCache
from kithface.errors import KithfaceError
from kithface.operations.dataset_import import add_dataset
from kithface.store.catalog import DatasetCatalog
from kithface.store.database import open_database
from kithface.store.schedules import Schedule, ScheduleRepository
from kithface.workspace import Workspace


def add_schedule(workspace: Workspace, schedule: Schedule) -> Schedule:
    """Returns it as stored. The caller has validated its cron expression and time zone."""
    # MLflow takes seconds to import, and the other functions here do not need it.
    from kithface.adaptation.pipeline import check_source
    from kithface.adaptation.settings import TrainingSettings
    from kithface.registry.registry import ModelRegistry

    directory = schedule.folder
    if not directory.startswith("s3://"):
        directory = str(Path(directory).expanduser().resolve())
        if not Path(directory).is_dir():
            raise KithfaceError(f"{directory} is not a directory.")
    if schedule.source and normalize_name(schedule.source) == normalize_name(schedule.name):
        raise KithfaceError(
            f"The schedule's data set would replace its source {schedule.source!r}. "
            "Choose another name."
        )
    if not schedule.aligned:
        workspace.read_detector()
    registry = ModelRegistry(workspace)
    source = DatasetCatalog(workspace).get(schedule.source) if schedule.source else None
    check_source(registry.load_model(registry.resolve_version()), None, source, TrainingSettings())
    schedule = replace(schedule, name=validate_name(schedule.name), folder=directory)
    ScheduleRepository(open_database(workspace)).add(schedule)
    return schedule


def remove_schedule(workspace: Workspace, name: str, by: str) -> None:
    schedule_id = ScheduleRepository(open_database(workspace)).remove(name, by)
    shutil.rmtree(workspace.ensure_directory("mirrors") / schedule_id, ignore_errors=True)


def import_changed_files(workspace: Workspace, schedule: Schedule) -> str | None:
    """Returns the digest of the schedule's data set, or None if its directory has no face."""
    convert = convert_crop if schedule.aligned else FaceCropper(workspace.read_detector())
    with workspace.lock_stored_data():
        cache = SourceCache.for_schedule(workspace, schedule.id)
        if cache.refresh(StoragePath(schedule.folder), convert):
            if cache.image_count:
                add_dataset(workspace, cache.faces_directory, schedule.name, True, ignore_progress)
            cache.commit()
    return (
        DatasetCatalog(workspace).get(schedule.name).dataset.digest if cache.image_count else None
    )
