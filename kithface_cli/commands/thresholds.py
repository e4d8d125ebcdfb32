from kithface.errors import KithfaceError
from kithface.workspace import Workspace
from kithface_cli import terminal
from kithface_cli.formatting import format_table, format_threshold
from kithface_cli.options import Aligned
from kithface_cli.terminal import CommandResult

_COLUMNS = ("Threshold", "Source", "Estimated FPIR")


def list_thresholds(*, camera: str | None = None) -> CommandResult:
    """Show each camera's threshold, its source and its estimated FPIR.

    Args:
        camera: Only this one. Any name that `identify --camera` was given will do.
    """
    from kithface_cli.client import connect_to_service

    thresholds = connect_to_service().list_thresholds(camera)
    rows = [(point.camera or "(none)", *format_threshold(point)) for point in thresholds]
    return CommandResult({"thresholds": thresholds}, format_table(("Camera", *_COLUMNS), rows))


def calibrate_threshold(
    source: str | None = None,
    /,
    *,
    camera: str | None = None,
    aligned: Aligned = False,
    dry_run: bool = False,
    remove: bool = False,
) -> CommandResult:
    """Refine the threshold with a background: people who are not enrolled.

    Args:
        source: A video of passers-by, a data set's name, or anything that `data import` takes.
        camera: Calibrate this camera alone.
        dry_run: Show the threshold that would result, and store nothing.
        remove: Remove the background instead.
    """
    from kithface.operations.calibration import calibrate, remove_background

    if remove != (source is None):
        raise KithfaceError("Give either a SOURCE or --remove.")
    workspace = Workspace.open()
    with terminal.show_progress() as progress:
        if source is None:
            result = remove_background(workspace, camera, progress, dry_run)
        else:
            result = calibrate(workspace, source, camera, aligned, progress, dry_run)
    for file in result.skipped:
        terminal.print_message(f"Skipped {file.key}: {file.reason}")
    if dry_run:
        summary = "This is a dry run: nothing was changed."
    elif remove:
        summary = "Removed the background."
    else:
        summary = f"Calibrated on {result.person_count} people from {result.dataset_name!r}."
        if result.is_footage:
            days = workspace.config.retention_days
            summary += (
                f" Footage is erased {days:g} days after its import; calibrate again by then."
            )
    rows = [
        ("Before", *format_threshold(result.before)),
        ("After", *format_threshold(result.after)),
    ]
    data = {
        "dataset": result.dataset_name,
        "camera": camera,
        "people": result.person_count,
        "dry_run": dry_run,
        **result.after._asdict(),
        "before": result.before._asdict(),
    }
    return CommandResult(data, f"{summary}\n{format_table(('', *_COLUMNS), rows)}")
