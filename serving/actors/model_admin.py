"""The actor through which the API reaches MLflow and Prefect.

It runs on the node of `kithface up`, where their addresses and the workspace's locks are valid.
Both libraries take seconds to import, so only this actor imports them, on first use.
"""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, NamedTuple

import httpx

from kithface import schema
from kithface.audit.types import ModelTrace
from kithface.errors import UnavailableError
from kithface.workspace import Workspace

if TYPE_CHECKING:
    from kithface.operations.promotion import PromotionService

_TRAINING_FLOWS = ["train", "onboard", "onboard-dataset", "scheduled-onboarding"]
_MAX_LISTED_RUNS = 20


class ControlPlaneEndpoints(NamedTuple):
    node_id: str
    mlflow_url: str
    prefect_url: str
    prefect_login: str | None


class ModelAdminActor:
    def __init__(self, workspace: Workspace, endpoints: ControlPlaneEndpoints) -> None:
        self._workspace, self._endpoints = workspace, endpoints

    def list_versions(self) -> schema.VersionList:
        from kithface.registry.registry import MODEL_NAME, ModelRegistry

        versions = ModelRegistry(self._workspace).list_versions()
        return schema.VersionList(
            models=[schema.Version(**asdict(version)) for version in versions],
            mlflow_url=f"{self._endpoints.mlflow_url}/#/models/{MODEL_NAME}",
        )

    def trace_model(self, version: int) -> ModelTrace:
        from kithface.audit.trace import trace_model

        return trace_model(self._workspace, str(version))

    def promote(self, version: int, reason: str | None, by: str) -> None:
        _create_promotion_service(self._workspace).promote(version, reason, by)

    def roll_back(self, by: str) -> int:
        return _create_promotion_service(self._workspace).roll_back(by)

    def list_runs(self) -> schema.RunList:
        # On a user's cluster, this process does not inherit the supervisor's environment.
        os.environ.update(DO_NOT_TRACK="1", PREFECT_HOME=str(self._workspace.home / "prefect"))
        from prefect.client.orchestration import SyncPrefectClient
        from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
        from prefect.client.schemas.sorting import FlowRunSort

        url, login = self._endpoints.prefect_url, self._endpoints.prefect_login
        flow_filter = FlowFilter.model_validate({"name": {"any_": _TRAINING_FLOWS}})
        run_filter = FlowRunFilter.model_validate(
            {"start_time": {"is_null_": False}, "state": {"name": {"not_any_": ["Skipped"]}}}
        )
        try:
            with SyncPrefectClient(f"{url}/api", auth_string=login) as client:
                flow_names = {f.id: f.name for f in client.read_flows(flow_filter=flow_filter)}
                runs = client.read_flow_runs(
                    flow_filter=flow_filter,
                    flow_run_filter=run_filter,
                    sort=FlowRunSort.START_TIME_DESC,
                    limit=_MAX_LISTED_RUNS,
                )
        except httpx.HTTPError:
            raise UnavailableError("Prefect's server does not answer.") from None
        summaries = [
            schema.Run(
                name=run.name,
                flow=flow_names.get(run.flow_id, ""),
                state=run.state_name or "",
                message=run.state.message if run.state else None,
                started=run.start_time,
                url=f"{url}/runs/flow-run/{run.id}",
            )
            for run in runs
        ]
        return schema.RunList(runs=summaries, prefect_url=url)


def _create_promotion_service(workspace: Workspace) -> PromotionService:
    """Not a method: Ray evaluates each method's annotations, and this import is deferred."""
    from kithface.operations.promotion import PromotionService

    return PromotionService(workspace)
