from contextlib import chdir
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from cyclopts import App

from kithface.errors import KithfaceError
from kithface.workspace import Workspace, get_current_username
from kithface_cli.formatting import format_table
from kithface_cli.options import Aligned
from kithface_cli.runtime.state import ServiceState
from kithface_cli.terminal import CommandResult

if TYPE_CHECKING:
    from kithface.store.schedules import Schedule

app = App(help="Onboard a directory's new photos on a schedule.")


@app.command(name="add")
def add_schedule(
    name: str,
    folder: str,
    /,
    *,
    cron: str,
    timezone: str = "UTC",
    source: str | None = None,
    promote: bool = False,
    aligned: Aligned = False,
) -> CommandResult:
    """Watch a directory: import what is new, onboard, and put the result through the gate.

    Args:
        name: That of the schedule, its data set and its domain.
        folder: A directory or an s3:// URI, with one subdirectory a person.
        cron: When to run, such as "0 2 * * *".
        timezone: Such as Europe/Oslo.
        source: As for `onboard`.
        promote: Make each result that passes the gate the champion.
    """
    from kithface.operations import schedules
    from kithface.store.schedules import Schedule

    workspace = Workspace.open()
    _validate_cron(workspace, cron, timezone)
    schedule = schedules.add_schedule(
        workspace, Schedule(name, folder, cron, timezone, source, aligned, promote)
    )
    note = "" if ServiceState.load_if_running(workspace) else " It starts with `kithface up`."
    return CommandResult(_summarize_schedule(workspace, schedule), f"Added {schedule.name}.{note}")


@app.command(name="list")
def list_schedules() -> CommandResult:
    """Show each schedule and how its last run ended."""
    from kithface.store.database import open_database
    from kithface.store.schedules import ScheduleRepository

    workspace = Workspace.open()
    schedules = ScheduleRepository(open_database(workspace)).list_all()
    summaries = [_summarize_schedule(workspace, schedule) for schedule in schedules]
    rows = (
        (
            summary["name"],
            summary["folder"],
            f"{summary['cron']} {summary['timezone']}",
            summary["last_run"] or "-",
            summary["outcome"] or "",
        )
        for summary in summaries
    )
    skipped = (
        f"Skipped {key}: {reason}"
        for summary in summaries
        for key, reason in summary["skipped_files"].items()
    )
    table = format_table(("Name", "Directory", "When", "Last run", ""), rows)
    return CommandResult({"schedules": summaries}, "\n".join([table, *skipped]))


@app.command(name="remove")
def remove_schedule(name: str, /) -> CommandResult:
    """Stop watching a directory. Its data set and versions are kept."""
    from kithface.operations import schedules

    schedules.remove_schedule(Workspace.open(), name, get_current_username())
    return CommandResult({"name": name}, "Removed.")


def _validate_cron(workspace: Workspace, cron: str, timezone: str) -> None:
    from kithface_cli.runtime import environment

    with chdir("."):  # the next call changes the working directory, and FOLDER may be relative
        environment.configure_process_environment(workspace)
    from prefect.client.schemas.schedules import CronSchedule

    try:
        CronSchedule(cron=cron)
    except ValueError:
        raise KithfaceError(f'{cron!r} is not a cron expression, such as "0 2 * * *".') from None
    try:
        CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise KithfaceError(f"{timezone!r} is not a time zone, such as Europe/Oslo.") from None


def _summarize_schedule(workspace: Workspace, schedule: Schedule) -> dict[str, Any]:
    from kithface.common.urls import redact_url
    from kithface.datasets.source_cache import SourceCache

    skipped = SourceCache.for_schedule(workspace, schedule.id).skipped
    return asdict(schedule) | {"folder": redact_url(schedule.folder), "skipped_files": skipped}
