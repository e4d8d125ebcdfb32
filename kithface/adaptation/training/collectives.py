"""Collective operations among training workers. With one worker, they do not communicate."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    def all_gather(self, local: Tensor) -> Tensor:
        """Stacks every worker's tensor along a new first axis. Only `local` gets a gradient."""
        if self.size == 1:
            return local[None]
        tensors = [torch.empty_like(local) for _ in range(self.size)]
        dist.all_gather(tensors, local.detach().contiguous())
        tensors[self.rank] = local
        return torch.stack(tensors)

    def all_gather_with_gradient(self, local: Tensor) -> Tensor:
        """Concatenates every worker's rows. `local` gets the sum of all workers' gradients."""
        if self.size == 1:
            return local
        gathered: Tensor = _AllGatherWithGradient.apply(local, self)
        return gathered


class _AllGatherWithGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, local: Tensor, group: ProcessGroup) -> Tensor:
        context.group = group
        return group.all_gather(local).flatten(0, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        group = context.group
        gradient = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(gradient)
        # The loss is already a mean over the global batch, and the engine divides by `group.size`.
        return gradient.chunk(group.size)[group.rank] * group.size, None
