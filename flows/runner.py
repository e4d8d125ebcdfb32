"""Keeps a Prefect deployment for each schedule and maintenance flow, and starts their runs."""

import asyncio
import re
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Cron, Interval
from prefect.states import Cancelled, Crashed

from kithface.store.database import connect
from kithface.store.schedules import Schedule, ScheduleRepository
from kithface.workspace import Workspace

_POLL_SECONDS = 5
_RETENTION_SECONDS = 3600
_TAG = "kithface"
_SCHEDULE_FLOW = "scheduled-onboarding"
_SCHEDULE_ENTRYPOINT = "flows.scheduled.onboard_folder"


async def run_scheduler(workspace: Workspace) -> None:
    runner = Runner("kithface", _POLL_SECONDS, prefetch_seconds=0, limit=None)
    schedules = ScheduleRepository(connect(workspace))
    deployment_ids_by_key: dict[str, UUID] = {}
    for name, function_name, seconds in (
        ("heal", "heal_gallery", workspace.config.heal_seconds),
        ("retention", "enforce_retention", _RETENTION_SECONDS),
    ):
        entrypoint = f"flows.maintenance.{function_name}"
        maintenance = _build_deployment(entrypoint, name, "gallery", Interval(seconds))
        deployment_ids_by_key[name] = await runner.aadd_deployment(maintenance)
    on_demand = _build_deployment(
        "flows.scheduled.onboard_dataset", "onboard-dataset", "kithface", None
    )
    deployment_ids_by_key["on demand"] = await runner.aadd_deployment(on_demand)
    builtin_keys = set(deployment_ids_by_key)

    async def sync_deployments() -> None:
        expected_schedules = {schedule.id: schedule for schedule in schedules.list_all()}
        for schedule_id in expected_schedules.keys() - deployment_ids_by_key.keys():
            deployment_ids_by_key[schedule_id] = await runner.aadd_deployment(
                _build_schedule_deployment(expected_schedules[schedule_id])
            )
        for schedule_id in deployment_ids_by_key.keys() - expected_schedules.keys() - builtin_keys:
            await client.delete_deployment(deployment_ids_by_key.pop(schedule_id))

    async with get_client() as client, asyncio.TaskGroup() as tasks:
        await sync_deployments()
        obsolete = await _list_schedule_deployments(client) - set(deployment_ids_by_key.values())
        ids_to_rerun = await _terminate_stale_runs(
            client, {*deployment_ids_by_key.values(), *obsolete}
        )
        for deployment_id in obsolete:
            await client.delete_deployment(deployment_id)
        for deployment_id in ids_to_rerun & set(deployment_ids_by_key.values()) - {
            deployment_ids_by_key["on demand"]
        }:
            await client.create_flow_run_from_deployment(deployment_id)
        tasks.create_task(runner.start())
        while True:
            await asyncio.sleep(2)
            await sync_deployments()


async def _list_schedule_deployments(client: PrefectClient) -> set[UUID]:
    """Only Kithface's own. Users' deployments may have the same tag or flow."""
    flow_filter = FlowFilter.model_validate({"name": {"any_": [_SCHEDULE_FLOW]}})
    deployments: list[DeploymentResponse] = []
    while page := await client.read_deployments(flow_filter=flow_filter, offset=len(deployments)):
        deployments += page
    return {
        deployment.id
        for deployment in deployments
        if deployment.entrypoint == _SCHEDULE_ENTRYPOINT
        and (schedule_id := deployment.parameters.get("schedule_id"))
        and deployment.name.endswith(_format_name_suffix(schedule_id))
    }


async def _terminate_stale_runs(client: PrefectClient, deployment_ids: set[UUID]) -> set[UUID]:
    """Returns the deployments whose runs were interrupted or missed. One new run replaces them."""
    unfinished = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": list(deployment_ids)},
            "state": {"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    ids_to_rerun = set()
    while runs := await client.read_flow_runs(flow_run_filter=unfinished):
        for run in runs:
            state_type = Crashed if run.start_time else Cancelled
            await client.set_flow_run_state(
                run.id, state_type(message="Kithface stopped."), force=True
            )
            ids_to_rerun.add(run.deployment_id)
    return deployment_ids & ids_to_rerun


def _build_schedule_deployment(schedule: Schedule) -> RunnerDeployment:
    name = re.sub(r"[^\w -]", "_", schedule.name + _format_name_suffix(schedule.id))
    schedule_rule = Cron(schedule.cron, timezone=schedule.timezone)
    return _build_deployment(
        _SCHEDULE_ENTRYPOINT, _SCHEDULE_FLOW, name, schedule_rule, schedule_id=schedule.id
    )


def _format_name_suffix(schedule_id: object) -> str:
    return f" {str(schedule_id)[:6]}"


def _build_deployment(
    entrypoint: str, flow_name: str, name: str, schedule_rule: Any, **parameters: str
) -> RunnerDeployment:
    """By name, so that this process need not load what the flows import."""
    return RunnerDeployment(
        name=name,
        flow_name=flow_name,
        entrypoint=entrypoint,
        schedules=[schedule_rule] if schedule_rule else [],
        parameters=parameters,
        enforce_parameter_schema=False,
        tags=[_TAG],
    )
