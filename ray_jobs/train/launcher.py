"""Configures and launches a Ray Train run."""

import os
from typing import Any

from ray.train import (
    CheckpointConfig,
    ControllerError,
    FailureConfig,
    RunConfig,
    ScalingConfig,
    TrainingFailedError,
)
from ray.train.torch import TorchConfig

from kithface.adaptation.plan import TrainingPlan
from kithface.common.progress import ProgressCallback
from kithface.errors import KithfaceError
from ray_jobs.compat import TorchTrainerWithoutCleaner
from ray_jobs.resources import ClusterResources
from ray_jobs.train import checkpoints
from ray_jobs.train.callbacks import StopOnKithfaceError, forward_progress
from ray_jobs.train.rendezvous import FileRendezvousConfig

_MAX_RESTARTS = 3
_CONTROLLER_POLL_SECONDS = 0.5
"""`ray.train.report` blocks until the controller has polled the previous report."""


def launch_training(
    plan: TrainingPlan, worker_count: int, checkpoint_seconds: float, progress: ProgressCallback
) -> None:
    """Resumes from the latest checkpoint in `plan.directory`, if there is one."""
    resources = ClusterResources.from_cluster()
    resources.resolve_worker_count(worker_count)  # Ray would wait indefinitely for lost nodes
    use_gpu = resources.gpu_count > 0
    thread_count = resources.compute_threads_per_task(worker_count)
    torch_config_class = (
        FileRendezvousConfig if len(resources.node_cpu_counts) == 1 else TorchConfig
    )
    initial_checkpoint = checkpoints.find_latest_checkpoint(plan.directory)
    checkpoints.remove_superseded_launches(plan.directory, initial_checkpoint)
    launch_directory = checkpoints.allocate_launch_directory(plan.directory)
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", str(_CONTROLLER_POLL_SECONDS))

    plural_suffix = "s" * (worker_count > 1)
    stage = f"Training on {worker_count} {'GPU' if use_gpu else 'CPU'} worker{plural_suffix}"
    progress(stage, 0, 0)
    with forward_progress(lambda report: progress(stage, report.seen, report.total)) as publisher:
        trainer = TorchTrainerWithoutCleaner(
            _start_worker,
            train_loop_config={
                "plan": plan,
                "launch_directory": launch_directory,
                "initial_checkpoint": initial_checkpoint,
                "checkpoint_seconds": checkpoint_seconds,
                "device": resources.device,
                "thread_count": thread_count,
            },
            torch_config=torch_config_class("nccl" if use_gpu else "gloo"),
            scaling_config=ScalingConfig(
                num_workers=worker_count,
                use_gpu=use_gpu,
                resources_per_worker={"CPU": thread_count},
                placement_strategy="SPREAD",
            ),
            run_config=RunConfig(
                name=launch_directory.name,
                storage_path=launch_directory.parent.path,
                storage_filesystem=launch_directory.filesystem,
                checkpoint_config=CheckpointConfig(num_to_keep=1),
                failure_config=FailureConfig(max_failures=_MAX_RESTARTS),
                callbacks=[publisher, StopOnKithfaceError()],  # type: ignore[list-item]
            ),
        )
        try:
            trainer.fit()
        except TrainingFailedError as error:
            raise _translate_training_error(error) from error


def _start_worker(config: dict[str, Any]) -> None:
    os.nice(10)  # the service's queries have priority
    os.environ["DS_ACCELERATOR"] = config["device"]  # DeepSpeed reads it on import
    from ray_jobs.train.worker import run_worker

    run_worker(**config)


def _translate_training_error(error: TrainingFailedError) -> KithfaceError:
    if isinstance(error, ControllerError) and isinstance(error.controller_failure, KithfaceError):
        return error.controller_failure
    last_line = str(error).strip().splitlines()[-1]
    return KithfaceError(f"Training failed; the same command resumes it. {last_line}")
