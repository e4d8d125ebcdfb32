from typing import TYPE_CHECKING

from cyclopts import App

from kithface.workspace import Workspace, get_current_username
from kithface_cli.formatting import format_table
from kithface_cli.runtime.state import ServiceState
from kithface_cli.terminal import CommandResult

if TYPE_CHECKING:
    from kithface.store.cameras import CameraRepository

app = App(help="Add, list and remove live cameras.")


@app.command(name="add")
def add_camera(
    name: str, url: str, /, *, no_learn: bool = False, require_live: bool = False
) -> CommandResult:
    """Watch a camera from now on, whenever the service runs.

    Args:
        url: An RTSP or HTTP address, a webcam such as /dev/video0, a video file, or "push" for
            frames that are sent over a WebSocket.
        no_learn: Do not let this camera update the gallery.
        require_live: Answer unknown for a face that is not shown to be live.
    """
    from kithface.video.streams.source_url import validate_source
    from serving.cameras.status import CameraHealth, CameraStatus

    workspace = Workspace.open()
    address = validate_source(url)
    workspace.read_detector()
    camera = _open_repository(workspace).add(name, address, not no_learn, require_live)
    is_running = ServiceState.load_if_running(workspace)
    status = CameraStatus.from_camera(
        camera, CameraHealth(state="starting" if is_running else "stopped")
    )
    next_step = "See `kithface camera list`." if is_running else "It starts with `kithface up`."
    return CommandResult(status, f"Added {camera.name}. {next_step}")


@app.command(name="list")
def list_cameras() -> CommandResult:
    """Show each camera's state and counters."""
    from kithface_cli.client import connect_to_local_service

    workspace = Workspace.open()
    if ServiceState.load_if_running(workspace):
        statuses = connect_to_local_service(workspace).list_cameras()
    else:
        from serving.cameras.status import CameraHealth, CameraStatus

        cameras = _open_repository(workspace).list_all()
        statuses = [
            CameraStatus.from_camera(camera, CameraHealth(state="stopped")) for camera in cameras
        ]
    rows = (
        (s.name, s.url, s.state, s.frames, s.dropped, s.decisions, f"{s.lag:.1f}", s.error or "")
        for s in statuses
    )
    header = ("Name", "URL", "State", "Frames", "Dropped", "Decisions", "Lag, s", "")
    return CommandResult({"cameras": statuses}, format_table(header, rows))


@app.command(name="remove")
def remove_camera(name: str, /) -> CommandResult:
    """Stop watching a camera. Its decisions are kept."""
    camera = _open_repository(Workspace.open()).remove(name, get_current_username())
    return CommandResult({"name": camera.name}, f"Removed {camera.name}.")


def _open_repository(workspace: Workspace) -> CameraRepository:
    from kithface.store.cameras import CameraRepository
    from kithface.store.database import open_database

    return CameraRepository(open_database(workspace))
