"""The flows that create a model version: `onboard` adapts a parent, `train` starts from scratch."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from prefect import flow

from flows.tasks import define_task
from kithface.adaptation import steps
from kithface.adaptation.assessment import evaluate_and_gate
from kithface.adaptation.settings import TrainingSettings
from kithface.common.progress import ProgressCallback, ignore_progress
from kithface.operations.training import register_version, train_version
from kithface.workspace import Workspace
from ray_jobs.executor import create_ray_executor

progress_callback: ContextVar[ProgressCallback] = ContextVar(
    "progress_callback", default=ignore_progress
)
"""It is not a flow parameter, because Prefect stores those."""

_TASKS: dict[Callable[..., Any], Callable[..., Any]] = {
    steps.add_source_domain: define_task("add source domain")(steps.add_source_domain),
    steps.prepare_training_run: define_task("prepare training")(steps.prepare_training_run),
    # Ray Train restarts failed workers itself, and a retry would multiply its restart limit.
    steps.train_model: define_task("train", retries=0)(steps.train_model),
    steps.finalize_model: define_task("select exemplars")(steps.finalize_model),
    evaluate_and_gate: define_task("evaluate")(evaluate_and_gate),
    # MLflow may have created the version although the call failed.
    register_version: define_task("register", retries=0)(register_version),
}


@flow(name="onboard")
def onboard(
    dataset: str,
    source: str | None,
    parent: int,
    settings: TrainingSettings,
    workers: int | None = None,
) -> int:
    return _train_on_ray(dataset, source, parent, settings, workers)


@flow(name="train")
def train(dataset: str, settings: TrainingSettings, workers: int | None = None) -> int:
    return _train_on_ray(dataset, None, None, settings, workers)


def _train_on_ray(
    target_name: str,
    source_name: str | None,
    parent_version: int | None,
    settings: TrainingSettings,
    worker_count: int | None,
) -> int:
    workspace, progress = Workspace.open(), progress_callback.get()
    return train_version(
        workspace,
        target_name=target_name,
        source_name=source_name,
        parent_version=parent_version,
        settings=settings,
        create_executor=lambda: create_ray_executor(workspace.config, worker_count, progress),
        run_step=_run_task,
    )


def _run_task(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return _TASKS[step](*args, **kwargs)
