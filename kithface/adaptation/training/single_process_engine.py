"""An `Engine` for one process, in plain PyTorch."""

import torch
from torch import Tensor

from kithface.adaptation.training.step import MAX_GRADIENT_NORM, TrainingState


class SingleProcessEngine:
    def __init__(self, state: TrainingState) -> None:
        self._network, self._optimizer = state.network, state.optimizer

    def __call__(self, faces: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=faces.is_cuda):
            features: Tensor = self._network(faces)
        return features

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def step(self) -> None:
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        self._optimizer.step()
        self._optimizer.zero_grad()
