from datetime import datetime

from kithface.errors import KithfaceError
from kithface_cli.formatting import format_name, format_table
from kithface_cli.terminal import CommandResult


def list_decisions(
    *,
    camera: str | None = None,
    name: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int = 100,
    follow: bool = False,
) -> CommandResult | None:
    """List decisions, the latest first.

    Args:
        name: Only those that named this person.
        since: A date or time, such as 2027-01-31T08:00. Without a zone it is local time.
        follow: Print each new decision as a line of JSON, until interrupted.
    """
    from kithface_cli.client import connect_to_service

    client = connect_to_service()
    if follow:
        if name or since or until:
            raise KithfaceError("--follow takes no other filter than --camera.")
        for decision in client.follow(camera=camera):
            print(decision.model_dump_json(), flush=True)
        return None
    page = client.list_latest_decisions(limit, camera, name, since, until)
    rows = (
        (
            f"{decision.first_seen.astimezone():%Y-%m-%d %H:%M:%S}",
            decision.camera or "-",
            format_name(decision),
            f"{decision.score:.2f}",
            decision.model,
            decision.id,
            decision.review or ("" if decision.final else "in view"),
        )
        for decision in page.decisions
    )
    header = ("First seen", "Camera", "Name", "Score", "Model", "Decision", "")
    return CommandResult(page, format_table(header, rows))
