from typing import TYPE_CHECKING

from cyclopts import App

from kithface.workspace import Workspace, get_current_username
from kithface_cli.formatting import format_table
from kithface_cli.terminal import CommandResult

if TYPE_CHECKING:
    from kithface.store.webhooks import WebhookRepository

app = App(help="Send decisions to another system.")


@app.command(name="add")
def add_webhook(name: str, url: str, /) -> CommandResult:
    """Post every decision from now on to a URL. Prints the signing secret, this once."""
    webhook = _open_repository().add(name, url)
    data = {"name": webhook.name, "secret": webhook.secret}
    return CommandResult(data, f"Added {webhook.name}. Its secret: {webhook.secret}")


@app.command(name="list")
def list_webhooks() -> CommandResult:
    """List the webhooks, and why any is failing."""
    from urllib.parse import urlsplit

    # Many services put the key in the path, so only the host is shown.
    summaries = [
        {"name": webhook.name, "host": urlsplit(webhook.url).hostname, "error": webhook.error}
        for webhook in _open_repository().list_all()
    ]
    rows = ((summary["name"], summary["host"], summary["error"] or "") for summary in summaries)
    return CommandResult({"webhooks": summaries}, format_table(("Name", "Host", ""), rows))


@app.command(name="remove")
def remove_webhook(name: str, /) -> CommandResult:
    """Stop sending to a webhook."""
    _open_repository().remove(name, get_current_username())
    return CommandResult({"name": name}, "Removed.")


def _open_repository() -> WebhookRepository:
    from kithface.store.database import open_database
    from kithface.store.webhooks import WebhookRepository

    return WebhookRepository(open_database(Workspace.open()))
