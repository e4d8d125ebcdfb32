"""The training step of every method. It needs only PyTorch, NumPy and ONNX."""

import ctypes
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from kithface.adaptation.settings import TrainingSettings
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.adaptation.training.head import ShardedClassifierHead, copy_to_device
from kithface.adaptation.training.losses import anchor_loss
from kithface.encoders.encoder import Encoder
from kithface.encoders.pytorch.network import OnnxModule

MAX_GRADIENT_NORM = 5.0
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


class Batch(NamedTuple):
    offset: int
    """The number of samples that precede this batch in the run."""
    faces: NDArray[np.uint8]
    """This worker's slice. The other arrays cover the global batch."""
    classes: NDArray[np.int64]
    is_replay: NDArray[np.bool_]
    teacher_features: NDArray[np.float32] | None
    """Cached features are exact, since the teacher is frozen and images are only flipped."""


class Engine(Protocol):
    """Runs the network, averages and clips its gradients over all workers, and updates it."""

    def __call__(self, faces: Tensor) -> Tensor: ...
    def backward(self, loss: Tensor) -> None: ...
    def step(self) -> None: ...


class TrainingState:
    """One worker's network, head shard and optimizer."""

    def __init__(
        self,
        encoder: Encoder,
        head: NDArray[np.float32],
        old_class_count: int,
        settings: TrainingSettings,
        group: ProcessGroup,
        device: str,
    ) -> None:
        self.settings, self.group, self.device = settings, group, device
        if device == "cpu":
            _configure_cpu_runtime()
        torch.backends.cudnn.benchmark = True
        self.network = OnnxModule(encoder).to(device)
        # Only base training updates BatchNorm statistics: a new domain's would replace the old.
        self.network.train(settings.method == "base")
        if settings.compile:
            self.network.compile()
        self.head = ShardedClassifierHead(
            torch.from_numpy(head), old_class_count, settings, group, device
        )
        self.optimizer = torch.optim.AdamW(
            self.network.parameters(), lr=0, weight_decay=settings.weight_decay, fused=True
        )

    def step(self, engine: Engine, batch: Batch, learning_rate_scale: float) -> Tensor:
        """Returns the loss. `learning_rate_scale` multiplies the peak learning rates."""
        settings, device = self.settings, self.device
        for parameter_group in self.optimizer.param_groups:
            parameter_group["lr"] = learning_rate_scale * settings.learning_rate
        local_features = engine(copy_to_device(batch.faces, device))
        features = self.group.all_gather_with_gradient(F.normalize(local_features.float()))
        teacher_features = None
        if batch.teacher_features is not None:
            teacher_features = F.normalize(copy_to_device(batch.teacher_features, device))
        rng = np.random.default_rng((settings.seed, batch.offset))
        loss = self.head.compute_loss(features, batch.classes, teacher_features, rng)
        if teacher_features is not None and settings.anchor:
            drift = anchor_loss(features, teacher_features, copy_to_device(batch.is_replay, device))
            loss = loss + settings.anchor * self.group.all_gather(drift).mean()
        engine.backward(loss)
        engine.step()
        self.head.step(learning_rate_scale * settings.head_rate)
        return loss.detach()


def _configure_cpu_runtime() -> None:
    torch.set_flush_denormal(True)
    # By default glibc returns each freed activation to the kernel and faults it in again at the
    # next step, which costs a fifth of the time.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_MMAP_MAX, 0)
