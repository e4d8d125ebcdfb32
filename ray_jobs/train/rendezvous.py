"""A file rendezvous for training workers on a single node.

PyTorch's TCP rendezvous opens an unauthenticated port on every interface, and sends reverse DNS
queries for its peers.
"""

import os
import tempfile
import uuid
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig


class FileRendezvousConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _FileRendezvousBackend


class _FileRendezvousBackend(Backend):
    share_cuda_visible_devices = True  # NCCL needs access to the peers' GPUs

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        self._file = Path(tempfile.gettempdir(), f"kithface-{uuid.uuid4().hex}")
        worker_group.execute(_join_process_group, f"file://{self._file}", backend_config)

    def on_shutdown(self, worker_group: Any, backend_config: Any) -> None:
        self._file.unlink(missing_ok=True)


def _join_process_group(url: str, config: TorchConfig) -> None:
    context = ray.train.get_context()
    rank, world_size = context.get_world_rank(), context.get_world_size()
    os.environ.update(  # for DeepSpeed
        RANK=str(rank),
        WORLD_SIZE=str(world_size),
        LOCAL_RANK=str(context.get_local_rank()),
        LOCAL_WORLD_SIZE=str(context.get_local_world_size()),
    )
    timeout = timedelta(seconds=config.timeout_s)
    dist.init_process_group(config.backend, url, timeout, world_size=world_size, rank=rank)
