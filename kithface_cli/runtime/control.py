"""Starts and stops the supervisor."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

from kithface.common.files import write_atomically
from kithface.errors import KithfaceError
from kithface.workspace import Workspace
from kithface_cli.runtime.state import STARTUP_ERROR_PREFIX, SUPERVISOR, ServiceState, is_supervisor


def start_service(workspace: Workspace, port: int | None) -> ServiceState:
    with workspace.lock("services"):
        if (state := ServiceState.load_if_running(workspace)) and state.is_healthy():
            if port and not state.url.endswith(f":{port}"):
                raise KithfaceError(f"Kithface already runs at {state.url}. Stop it first.")
            return state
        _stop_processes(workspace)
        workspace.remove_abandoned_scratch()
        command = [sys.executable, "-P", "-m", SUPERVISOR, str(workspace.home), str(port or 0)]
        with (workspace.ensure_directory("logs") / "services.log").open("w") as log:
            supervisor = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        write_atomically(workspace.home / "supervisor.pid", str(supervisor.pid).encode(), 0o600)
        try:
            while supervisor.poll() is None:
                if state := ServiceState.load_if_running(workspace):
                    return state
                time.sleep(0.1)
            raise _read_startup_error(workspace)
        except BaseException:
            _stop_processes(workspace)
            raise


def wait_in_foreground(workspace: Workspace, state: ServiceState) -> None:
    """Blocks until the services exit, and stops them when it is interrupted."""
    try:
        while is_supervisor(state.pid, workspace):
            time.sleep(1)
    except KeyboardInterrupt:
        stop_service(workspace)
        return
    with workspace.lock("services"):
        if (workspace.home / "supervisor.pid").exists():  # `down` would have removed it
            raise _read_startup_error(workspace)


def stop_service(workspace: Workspace) -> bool:
    """Returns whether anything was running."""
    with workspace.lock("services"):
        return _stop_processes(workspace)


def _stop_processes(workspace: Workspace) -> bool:
    pid_file = workspace.home / "supervisor.pid"
    pid = int(pid_file.read_text()) if pid_file.exists() else None
    if was_running := pid is not None and is_supervisor(pid, workspace):
        supervisor = psutil.Process(pid)
        processes = [supervisor, *supervisor.children(recursive=True)]
        supervisor.terminate()
        _wait_for_exit(processes, 30)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()  # psutil checks that the id still names the same process
        _wait_for_exit(processes, 10)
    pid_file.unlink(missing_ok=True)
    (workspace.home / "services.json").unlink(missing_ok=True)
    return was_running


def _wait_for_exit(processes: list[psutil.Process], timeout_seconds: float) -> None:
    """A container may have no init to reap orphans, so a zombie counts as ended."""
    deadline = time.monotonic() + timeout_seconds
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.05)


def _read_startup_error(workspace: Workspace) -> KithfaceError:
    log = workspace.home / "logs/services.log"
    cause = log.read_text(errors="replace").partition(STARTUP_ERROR_PREFIX)[2].partition("\n")[0]
    return KithfaceError(cause or f"The services stopped. See {log}.")
