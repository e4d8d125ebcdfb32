"""The function that each Ray Train worker runs, again after each restart."""

import time
from pathlib import PurePosixPath

import ray.train
import safetensors.torch
import torch

from kithface.adaptation.plan import TrainingPlan, TrainingProgress, read_history, write_history
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.adaptation.training.trainer import Trainer
from kithface.common.storage_path import StoragePath
from kithface.common.temporary import create_temporary_directory
from kithface.encoders.pytorch.network import OnnxModule
from ray_jobs.train.checkpoints import TENSORS_FILENAME, locate_checkpoint
from ray_jobs.train.deepspeed_engine import create_engine, gather_state_dict

_MAX_DECODE_THREADS = 8
_REPORT_SECONDS = 2.0
"""Each report is a barrier, and may wait for the controller."""


def run_worker(
    plan: TrainingPlan,
    launch_directory: StoragePath,
    initial_checkpoint: StoragePath | None,
    checkpoint_seconds: float,
    device: str,
    thread_count: int,
) -> None:
    """`initial_checkpoint`, from an earlier launch, applies until this launch reports one."""
    torch.set_num_threads(thread_count)
    context = ray.train.get_context()
    group = ProcessGroup(context.get_world_rank(), context.get_world_size())
    if group.rank == 0:
        # An encoder that cannot be exported must fail now, and not after the last step.
        OnnxModule(plan.initial_weights.read_encoder()).export()
    checkpoint_directory = initial_checkpoint
    if reported_checkpoint := ray.train.get_checkpoint():
        checkpoint_directory = launch_directory / PurePosixPath(reported_checkpoint.path).name

    with create_temporary_directory() as cache_directory:
        trainer = Trainer(plan, group, device, cache_directory)
        engine = create_engine(
            trainer.state,
            trainer.local_batch_size,
            _load_checkpoint(trainer, checkpoint_directory) if checkpoint_directory else None,
        )
        decode_thread_count = 1 if device == "cpu" else min(thread_count, _MAX_DECODE_THREADS)
        saved_at = reported_at = time.monotonic()
        for progress in trainer.run_steps(engine, decode_thread_count):
            # All workers must report at the same step, so they use rank 0's clock.
            now = time.monotonic()
            flags = [now - saved_at >= checkpoint_seconds, now - reported_at >= _REPORT_SECONDS]
            should_save, should_report = group.all_gather(torch.tensor(flags, device=device))[0]
            if should_save or progress.seen == progress.total:
                _report_checkpoint(trainer, progress, launch_directory)
                saved_at = reported_at = time.monotonic()
            elif should_report:
                ray.train.report(progress._asdict())
                reported_at = time.monotonic()
        trainer.save_result()


def _load_checkpoint(trainer: Trainer, directory: StoragePath) -> dict[str, torch.Tensor]:
    """Restores the progress of `trainer`, and returns the state dict for its engine."""
    state_dict = safetensors.torch.load((directory / TENSORS_FILENAME).read_bytes())
    trainer.samples_seen = int(state_dict["seen"])
    trainer.history = [row for row in read_history(directory) if row.seen <= trainer.samples_seen]
    return state_dict


def _report_checkpoint(
    trainer: Trainer, progress: TrainingProgress, launch_directory: StoragePath
) -> None:
    state_dict = gather_state_dict(trainer.state) | {"seen": torch.tensor(progress.seen)}
    checkpoint = None
    if trainer.state.group.rank == 0:
        directory = locate_checkpoint(launch_directory, progress.seen)
        copies = {name: t.to("cpu", copy=True).contiguous() for name, t in state_dict.items()}
        write_history(directory, trainer.history)
        (directory / TENSORS_FILENAME).write_bytes(safetensors.torch.save(copies))
        filesystem = ray.train.get_context().get_storage().storage_filesystem
        checkpoint = ray.train.Checkpoint(directory.path, filesystem)
    # Ray's upload is neither atomic nor synced to disk, so the files are written in place.
    ray.train.report(
        progress._asdict(),
        checkpoint,
        checkpoint_upload_mode=ray.train.CheckpointUploadMode.NO_UPLOAD,
    )
