"""Provides Ray and Prefect for a flow: the running service's, or temporary ones."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from kithface.workspace import Workspace
from kithface_cli import terminal
from kithface_cli.runtime import environment
from kithface_cli.runtime.compat import drain_prefect_workers
from kithface_cli.runtime.ray_cluster import connect_to_ray, start_local_ray
from kithface_cli.runtime.state import ServiceState
from kithface_cli.runtime.web import WebServer, wait_for_prefect


@contextmanager
def open_flow_runtime(workspace: Workspace) -> Iterator[None]:
    state = ServiceState.load_if_running(workspace)
    log_file = workspace.ensure_directory("logs") / "flows.log"
    with ExitStack() as stack:
        stack.enter_context(terminal.redirect_output(log_file))
        progress = stack.enter_context(terminal.show_progress())
        progress("Starting Ray and Prefect", 0, 0)
        environment.configure_process_environment(workspace)
        if state:
            prefect_url = state.prefect_url
        else:
            server = stack.enter_context(closing(WebServer(workspace, "prefect")))
            server.start()
            prefect_url = server.url
        os.environ["PREFECT_API_URL"] = f"{prefect_url}/api"

        address = workspace.config.ray_address
        if address is None and state:
            environment.configure_local_ray(state.ray_token)
            address = state.ray_address
        if address is None:
            stack.enter_context(start_local_ray(workspace, secrets.token_hex(32)))
        else:
            stack.enter_context(connect_to_ray(address))
        from flows.training import progress_callback

        wait_for_prefect(prefect_url)  # it loads while the flows do
        progress_callback.set(progress)
        stack.callback(drain_prefect_workers)
        try:
            yield
        except SystemExit:  # Ray Train handles Ctrl-C itself, and exits silently
            raise KeyboardInterrupt from None
