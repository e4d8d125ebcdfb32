"""Imports a user's files as a named data set."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from kithface.common.names import validate_name
from kithface.common.progress import ProgressCallback
from kithface.datasets.importer import ImportResult, import_dataset, needs_detector
from kithface.errors import NotFoundError
from kithface.ownership import allocate_directory, remove_written_files
from kithface.store.catalog import DatasetCatalog
from kithface.workspace import Workspace


def add_dataset(
    workspace: Workspace, source: Path, name: str, aligned: bool, progress: ProgressCallback
) -> ImportResult:
    name, catalog = validate_name(name), DatasetCatalog(workspace)
    with stage_dataset(workspace, catalog, source, aligned, progress) as result:
        return replace(result, dataset=catalog.register(name, result.dataset))


@contextmanager
def stage_dataset(
    workspace: Workspace,
    catalog: DatasetCatalog,
    source: Path,
    aligned: bool,
    progress: ProgressCallback,
) -> Iterator[ImportResult]:
    """Imports `source`, and removes the result unless the block registers it in `catalog`."""
    if not source.exists():
        raise NotFoundError(f"{source} does not exist.")
    detector = workspace.read_detector() if not aligned and needs_detector(source) else None
    directory = allocate_directory(workspace, "datasets")
    with workspace.lock_stored_data():
        result = import_dataset(source, directory, detector=detector, progress=progress)
        try:
            yield result
        finally:
            if all(revision.directory != directory for revision in catalog.list_revisions()):
                remove_written_files(directory)
