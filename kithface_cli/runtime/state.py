"""The record of what `up` started."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import psutil

from kithface.common.files import write_atomically
from kithface.workspace import Workspace

SUPERVISOR = "kithface_cli.runtime.supervisor"
STARTUP_ERROR_PREFIX = "Kithface cannot start: "
"""Marks the log line that `up` prints."""
NOT_RUNNING_MESSAGE = "Kithface is not running. Start it with `kithface up`."
_SERVER_COMMANDS = ("/raylet", "/gcs_server", "kithface_cli.runtime.web")


@dataclass(frozen=True)
class ServiceState:
    url: str
    prefect_url: str
    mlflow_url: str
    ray_address: str
    ray_token: str = field(repr=False)
    pid: int
    servers: int
    """The result of `count_server_processes` once all had started."""

    @classmethod
    def load_if_running(cls, workspace: Workspace) -> ServiceState | None:
        """None also while the services are still starting."""
        try:
            state = cls(**json.loads((workspace.home / "services.json").read_text()))
        except FileNotFoundError:
            return None
        return state if is_supervisor(state.pid, workspace) else None

    def is_healthy(self) -> bool:
        return count_server_processes(self.pid) >= self.servers

    def save(self, workspace: Workspace) -> None:
        write_atomically(workspace.home / "services.json", json.dumps(asdict(self)).encode(), 0o600)


def count_server_processes(pid: int) -> int:
    """The supervisor's live children that nothing would restart. A dead one has no command."""
    count = 0
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(pid).children():
            with suppress(psutil.NoSuchProcess):
                count += any(
                    argument.endswith(_SERVER_COMMANDS) for argument in child.cmdline()[:4]
                )
    return count


def is_supervisor(pid: int, workspace: Workspace) -> bool:
    """After a crash or a reboot, the recorded id may belong to somebody else's process."""
    try:
        return psutil.Process(pid).cmdline()[-3:-1] == [SUPERVISOR, str(workspace.home)]
    except psutil.Error:
        return False
