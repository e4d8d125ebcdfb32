"""One worker's shard of the classification head: the classes with `index % size == rank`.

In tensor names, N counts samples, C classes, D dimensions and S shards.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from kithface.adaptation.settings import TrainingSettings
from kithface.adaptation.training import losses
from kithface.adaptation.training.collectives import ProcessGroup


def copy_to_device(array: NDArray[Any], device: str | torch.device) -> Tensor:
    """A blocking copy would wait for all queued GPU work."""
    return torch.from_numpy(array).to(device, non_blocking=True)


class ShardedClassifierHead:
    """Rows have unit length and are updated by plain SGD.

    Without optimizer state, a step that samples negative classes touches only the sampled rows.
    """

    def __init__(
        self,
        initial_CD: Tensor,
        old_class_count: int,
        settings: TrainingSettings,
        group: ProcessGroup,
        device: str,
    ) -> None:
        self._settings, self._group, self._class_count = settings, group, len(initial_CD)
        self._local_classes = np.arange(group.rank, self._class_count, group.size)
        self._weights_CD = self._select_local_rows(initial_CD).to(device, copy=True)
        local_old_count = np.searchsorted(self._local_classes, old_class_count)
        self._teacher_CD = self._weights_CD[:local_old_count].clone()
        self._summarize_cosface = losses.summarize_cosface
        self._summarize_distillation = losses.summarize_distillation
        if settings.compile:
            self._summarize_cosface = torch.compile(self._summarize_cosface)
            self._summarize_distillation = torch.compile(self._summarize_distillation)

    def compute_loss(
        self,
        features_ND: Tensor,
        classes_N: NDArray[np.int64],
        teacher_ND: Tensor | None,
        rng: np.random.Generator,
    ) -> Tensor:
        """Takes the normalized features of the global batch. `rng` is equal on all workers."""
        settings, group, device = self._settings, self._group, features_ND.device
        rows = self._sample_rows(classes_N, rng)
        self._active_rows = slice(None) if settings.negatives == 1 else copy_to_device(rows, device)
        self._active_CD = self._weights_CD[self._active_rows].detach().requires_grad_()
        self._batch_size = len(classes_N)

        is_local = classes_N % group.size == group.rank
        columns = np.where(is_local, np.searchsorted(self._local_classes[rows], classes_N), -1)
        logits_NC = (settings.scale * features_ND) @ self._active_CD.T
        hard_2N = self._summarize_cosface(
            logits_NC, copy_to_device(columns, device), settings.scale * settings.margin
        )
        if teacher_ND is None or settings.distillation == 0:
            return losses.cosface_loss(group.all_gather(hard_2N))

        old_count = int(np.searchsorted(rows, len(self._teacher_CD)))
        old_rows = self._active_rows
        if not isinstance(old_rows, slice):
            old_rows = old_rows[:old_count]
        soft_3N = self._summarize_distillation(
            logits_NC[:, :old_count] / settings.temperature,
            (settings.scale / settings.temperature * teacher_ND) @ self._teacher_CD[old_rows].T,
        )
        hard_S2N, soft_S3N = group.all_gather(torch.cat([hard_2N, soft_3N])).split([2, 3], 1)
        distillation_loss = losses.distillation_loss(soft_S3N)
        return losses.cosface_loss(hard_S2N) + settings.distillation * distillation_loss

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        assert self._active_CD.grad is not None
        gradient_scale = self._batch_size / self._settings.scale
        updated_CD = self._active_CD.add(
            self._active_CD.grad, alpha=-learning_rate * gradient_scale
        )
        self._weights_CD[self._active_rows] = F.normalize(updated_CD)

    def gather_weights(self) -> Tensor:
        """Returns the full head. This is a collective operation."""
        max_row_count = -(-self._class_count // self._group.size)
        padded_CD = F.pad(self._weights_CD, (0, 0, 0, max_row_count - len(self._weights_CD)))
        shards_SCD = self._group.all_gather(padded_CD).cpu()
        return shards_SCD.transpose(0, 1).flatten(0, 1)[: self._class_count]

    def load_weights(self, full_CD: Tensor) -> None:
        self._weights_CD.copy_(self._select_local_rows(full_CD))

    def _select_local_rows(self, full_CD: Tensor) -> Tensor:
        return full_CD[self._group.rank :: self._group.size].contiguous()

    def _sample_rows(
        self, classes_N: NDArray[np.int64], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        """Samples over all classes, so that the result is independent of the worker count."""
        if self._settings.negatives == 1:
            return np.arange(len(self._local_classes))
        is_sampled = rng.random(self._class_count) < self._settings.negatives
        is_sampled[classes_N] = True
        is_sampled[0] = True  # distillation needs at least one old class
        return np.flatnonzero(is_sampled[self._local_classes])
