from typing import Any

from kithface.errors import KithfaceError
from kithface.workspace import Workspace
from kithface_cli import terminal
from kithface_cli.runtime.state import NOT_RUNNING_MESSAGE, ServiceState
from kithface_cli.terminal import CommandResult


def start_services(*, port: int | None = None, foreground: bool = False) -> CommandResult:
    """Start the API, the console, Ray, Prefect and MLflow in the background, on loopback.

    Args:
        port: The API's. The default is 8470 or, if that is taken, any free port.
        foreground: Stay until they stop, and stop them on Ctrl-C or SIGTERM, as a container needs.
    """
    from kithface_cli.runtime import control

    workspace = Workspace.open()
    workspace.config  # noqa: B018  # a bad setting is reported here, not in a log
    with terminal.show_progress() as progress:
        progress("Starting the services", 0, 0)
        state = control.start_service(workspace, port)
    if foreground:
        terminal.print_message(get_status().text)
        control.wait_in_foreground(workspace, state)
    return get_status()


def stop_services() -> CommandResult:
    """Stop what `up` started, and nothing else."""
    from kithface_cli.runtime import control

    was_running = control.stop_service(Workspace.open())
    return CommandResult(
        {"stopped": was_running}, "Stopped." if was_running else "Kithface was not running."
    )


def get_status() -> CommandResult:
    """Show whether the services run, and where."""
    from kithface_cli.client import connect_to_local_service

    workspace = Workspace.open()
    data: dict[str, Any] = {"running": False, "url": None, "home": str(workspace.home)}
    if (state := ServiceState.load_if_running(workspace)) is None:
        return CommandResult(data | {"token_file": None}, NOT_RUNNING_MESSAGE)
    data |= {
        "running": True,
        "url": state.url,
        "prefect_url": state.prefect_url,
        "mlflow_url": state.mlflow_url,
        "token_file": str(workspace.token_file),
    }
    try:
        status = connect_to_local_service(workspace).get_status_or_time_out()
        data |= status.model_dump()
        summary = f"Serving model {status.model}; people enrolled: {status.people}."
    except KithfaceError:
        summary = f"The API does not answer. See {workspace.home / 'logs/services.log'}."
    return CommandResult(
        data,
        f"{summary}\n"
        f"Console  {state.url}\n"
        f"API      {state.url}/v1\n"
        f"Prefect  {state.prefect_url}\n"
        f"MLflow   {state.mlflow_url}\n"
        f"Token    {workspace.token_file}  (Kithface's own Prefect and MLflow: user kithface)",
    )
