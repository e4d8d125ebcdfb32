from pathlib import Path

from kithface.errors import KithfaceError
from kithface.workspace import Workspace, get_current_username
from kithface_cli import terminal
from kithface_cli.runtime.state import ServiceState
from kithface_cli.terminal import CommandResult


def back_up_workspace(file: Path, /) -> CommandResult:
    """Write the workspace to a new file. The service may keep running."""
    from kithface.operations.backup import create_backup

    with terminal.show_progress() as progress:
        create_backup(Workspace.open(), file, progress)
    data = {"file": str(file.resolve()), "bytes": file.stat().st_size}
    return CommandResult(data, f"Wrote {file}. It holds faces and cameras' passwords, unencrypted.")


def restore_workspace(file: Path, /, *, replace: bool = False) -> CommandResult:
    """Restore the workspace from a backup. What was erased or removed since stays so.

    Args:
        replace: Discard what the workspace holds now.
    """
    from kithface.operations.restore import restore_backup

    workspace = Workspace.open()
    with workspace.lock("services"), terminal.show_progress() as progress:
        if ServiceState.load_if_running(workspace):
            raise KithfaceError("Kithface is running. Stop it first, with `kithface down`.")
        restore_backup(workspace, file, replace, get_current_username(), progress)
    return CommandResult({"home": str(workspace.home)}, "Restored. Start it with `kithface up`.")
