"""The child process that runs scheduled flows, and gives them the service's addresses."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from kithface.workspace import Workspace
from kithface_cli.runtime import environment
from kithface_cli.runtime.state import ServiceState
from kithface_cli.runtime.web import set_parent_death_signal, wait_for_prefect


class SchedulerProcess:
    def __init__(self) -> None:
        """Create it before Kithface's own Ray starts: that changes the environment."""
        self._environment = dict(os.environ)
        self._child: subprocess.Popen[bytes] | None = None
        self._next_start_time = 0.0

    def keep_running(self) -> None:
        if self._child and self._child.poll() is not None:
            self.close()
        if self._child is None and time.monotonic() >= self._next_start_time:
            self._next_start_time = time.monotonic() + 30
            command = [sys.executable, "-P", "-m", "kithface_cli.runtime.scheduler"]
            self._child = subprocess.Popen(command, env=self._environment, process_group=0)

    def close(self) -> None:
        """Its flows end with it, and resume after the next start."""
        if self._child:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
            self._child = None


def _main() -> None:
    set_parent_death_signal()
    os.nice(5)  # answering queries comes first
    workspace = Workspace.open()
    state = ServiceState.load_if_running(workspace)
    assert state is not None
    if workspace.config.ray_address is None:
        environment.configure_local_ray(state.ray_token)
    os.environ["RAY_ADDRESS"] = workspace.config.ray_address or state.ray_address
    os.environ["PREFECT_API_URL"] = f"{state.prefect_url}/api"
    wait_for_prefect(state.prefect_url)
    from flows import maintenance, runner

    os.environ[maintenance.API_URL_VARIABLE] = state.url
    asyncio.run(runner.run_scheduler(workspace))


if __name__ == "__main__":
    _main()
