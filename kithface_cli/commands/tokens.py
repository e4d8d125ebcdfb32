from typing import TYPE_CHECKING

from cyclopts import App

from kithface.common.roles import Role
from kithface.common.timestamps import format_utc
from kithface.workspace import Workspace, get_current_username
from kithface_cli.formatting import format_table
from kithface_cli.terminal import CommandResult

if TYPE_CHECKING:
    from kithface.store.tokens import TokenRepository

app = App(help="Give each person and device a token of its own.")


@app.command(name="add")
def add_token(name: str, /, *, role: Role) -> CommandResult:
    """Make a token, and print it this once.

    Args:
        name: Whose it is. The audit log records what they do under this name.
        role: A camera only identifies. An operator also enrols, reviews and forgets. An auditor
            reads records, and sees no face. An admin does all that, and changes the model.
    """
    token = _open_repository().add(name, role, get_current_username())
    return CommandResult({"name": name, "role": role, "token": token}, token)


@app.command(name="list")
def list_tokens() -> CommandResult:
    """List the tokens, apart from the owner's."""
    tokens = _open_repository().list_all()
    rows = ((token.name, token.role, format_utc(token.created_at)) for token in tokens)
    return CommandResult({"tokens": tokens}, format_table(("Name", "Role", "Created"), rows))


@app.command(name="revoke")
def revoke_token(name: str, /) -> CommandResult:
    """Stop a token working at once, and end its open connections."""
    _open_repository().revoke(name, get_current_username())
    return CommandResult({"name": name}, "Revoked.")


def _open_repository() -> TokenRepository:
    from kithface.store.database import open_database
    from kithface.store.tokens import TokenRepository

    return TokenRepository(open_database(Workspace.open()))
