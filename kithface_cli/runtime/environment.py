"""Settings that the stack reads when it is imported, and that child processes inherit."""

import os

from kithface.common.proxies import add_proxy_exemptions
from kithface.common.urls import configure_mlflow_login, split_login
from kithface.store.sqlite_files import format_sqlite_url
from kithface.workspace import Workspace
from kithface_cli.runtime.compat import LOOPBACK_RAY_ENVIRONMENT

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # Ray reports that reporting is off
}

# Nothing reads the metrics or task events of a Ray without a dashboard, and its default reporting
# intervals cost more CPU than a camera does.
_LOW_OVERHEAD_RAY = {
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.4",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "10000",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}


def configure_process_environment(workspace: Workspace) -> None:
    """Call before Ray or Prefect is imported. It changes the working directory."""
    config, owner_login = workspace.config, f"kithface:{workspace.get_owner_token()}"
    login = (
        split_login(config.prefect_url.get_secret_value())[1] if config.prefect_url else owner_login
    )
    for name in list(os.environ):
        if name.startswith(("PREFECT_", "MLFLOW_")) or name == "RAY_ADDRESS":
            del os.environ[name]  # meant for the user's own servers
    if config.mlflow_url:
        configure_mlflow_login(config.mlflow_url.get_secret_value())
    if config.storage:
        os.environ["KITHFACE_STORAGE"] = (
            config.storage
        )  # with ~ expanded, since Ray has another HOME
    add_proxy_exemptions("127.0.0.1", "localhost", config.host)
    prefect_database = workspace.ensure_directory("prefect") / "prefect.db"
    os.environ.update(
        _NO_TELEMETRY,
        KITHFACE_HOME=str(workspace.home),
        PREFECT_HOME=str(workspace.ensure_directory("prefect")),
        PREFECT_SERVER_API_AUTH_STRING=owner_login,
        PREFECT_SERVER_DATABASE_CONNECTION_URL=format_sqlite_url(
            prefect_database, "sqlite+aiosqlite"
        ),
        PREFECT_SERVER_UI_API_URL="/api",
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(workspace.ensure_directory("prefect") / "ui"),
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    )
    if login:
        os.environ["PREFECT_API_AUTH_STRING"] = login
    # Ray puts the working directory on `sys.path`, where a user's `serving/` would shadow ours.
    os.chdir(workspace.ensure_directory("ray"))


def configure_local_ray(token: str) -> None:
    """For a Ray that Kithface starts: on loopback alone, and behind a token."""
    os.environ.update(
        _LOW_OVERHEAD_RAY | LOOPBACK_RAY_ENVIRONMENT,
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=token,
        RAY_worker_niceness="2",  # at Ray's 15, any busy program would starve the service
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
    )
