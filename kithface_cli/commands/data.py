from pathlib import Path

from cyclopts import App

from kithface.workspace import Workspace, get_current_username
from kithface_cli import terminal
from kithface_cli.formatting import format_table
from kithface_cli.options import Aligned
from kithface_cli.terminal import CommandResult

app = App(help="Import and list labelled data sets, and erase people from them.")


@app.command(name="import")
def import_dataset(source: Path, /, *, name: str, aligned: Aligned = False) -> CommandResult:
    """Detect, align and store labelled faces as Arrow shards.

    Args:
        source: A directory or zip file with one subdirectory a person, a CSV list, or RecordIO.
        name: What other commands will call the data set.
    """
    from kithface.operations.dataset_import import add_dataset

    with terminal.show_progress() as progress:
        imported = add_dataset(Workspace.open(), source, name, aligned, progress)
    for skipped in imported.skipped:
        terminal.print_message(f"Skipped {skipped.key}: {skipped.reason}")
    data = {
        "name": name,
        "images": imported.dataset.image_count,
        "identities": len(imported.dataset.read_identities()),
        "skipped": len(imported.skipped),
        "skipped_files": imported.skipped,
        "digest": imported.dataset.digest,
    }
    summary = (
        "Imported {images:,} images of {identities:,} people as {name!r}; skipped {skipped:,}."
    )
    return CommandResult(data, summary.format(**data))


@app.command(name="forget")
def forget_identity(name: str, person: str, /) -> CommandResult:
    """Erase a person from every revision of a data set, its exemplars, tests and backgrounds.

    Args:
        name: The data set's.
        person: As the data set names them.
    """
    from kithface.operations.dataset_erasure import erase_identity_from_dataset

    trace = erase_identity_from_dataset(Workspace.open(), name, person, get_current_username())
    versions = ", ".join(str(model.version) for model in trace.versions)
    note = f"These versions learned from them, and keep their weights: {versions}."
    summary = note if versions else "No version learned from them."
    return CommandResult(trace, f"Erased {person} from {trace.name!r}. {summary}")


@app.command(name="list")
def list_datasets() -> CommandResult:
    """List the data sets."""
    from kithface.store.catalog import DatasetCatalog

    datasets = DatasetCatalog(Workspace.open()).list_datasets()
    rows = ((d.name, d.images, d.identities, d.digest[:12]) for d in datasets)
    table = format_table(("Name", "Images", "People", "Digest"), rows)
    return CommandResult({"datasets": datasets}, table)
