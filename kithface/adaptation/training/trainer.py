"""The training loop over a plan's batches. It depends on neither Ray nor DeepSpeed."""

import math
from collections.abc import Iterator
from pathlib import Path

import torch

from kithface.adaptation.plan import TrainingPlan, TrainingProgress, write_history
from kithface.adaptation.training.batches import BatchLoader
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.adaptation.training.step import Engine, TrainingState
from kithface.errors import KithfaceError

_WARMUP_FRACTION = 0.1
_STEPS_PER_YIELD = 10
_MAX_HISTORY_POINTS = 500


class Trainer:
    def __init__(
        self, plan: TrainingPlan, group: ProcessGroup, device: str, cache_directory: Path
    ) -> None:
        settings, weights = plan.settings, plan.initial_weights
        encoder, head = weights.read_encoder(), weights.read_head()
        self.state = TrainingState(encoder, head, plan.old_class_count, settings, group, device)
        self.samples_seen = 0
        self.history: list[TrainingProgress] = []
        self._plan, self._loader = plan, BatchLoader(plan, cache_directory)
        self._total_samples = settings.compute_total_samples(len(self._loader))
        batch_size = settings.batch_size or _choose_batch_size(len(self._loader), group, device)
        self.local_batch_size = max(2, -(-batch_size // group.size))

    def run_steps(self, engine: Engine, decode_thread_count: int) -> Iterator[TrainingProgress]:
        """Trains from `samples_seen` to the end, and yields every few steps."""
        group, total = self.state.group, self._total_samples
        batch_size = self.local_batch_size * group.size
        offsets = range(self.samples_seen, total, batch_size)
        losses = []
        for batch in self._loader.stream(offsets, group, decode_thread_count):
            scale = _compute_learning_rate_scale((batch.offset + batch_size / 2) / total)
            losses.append(self.state.step(engine, batch, scale))
            self.samples_seen = min(batch.offset + batch_size, total)
            if len(losses) == _STEPS_PER_YIELD or self.samples_seen == total:
                yield self._record_progress(float(torch.stack(losses).mean()))
                losses.clear()

    def save_result(self) -> None:
        """Writes the plan's result and history. This is a collective operation."""
        network, group = self.state.network, self.state.group
        head = self.state.head.gather_weights()
        for statistic in network.get_running_statistics():
            statistic.copy_(group.all_gather(statistic).mean(0))
        if group.rank == 0:
            write_history(self._plan.directory, self.history)
            self._plan.result.write(network.export(), head.contiguous().numpy())

    def _record_progress(self, loss: float) -> TrainingProgress:
        seen, total = self.samples_seen, self._total_samples
        if not math.isfinite(loss):
            raise KithfaceError(
                f"Training diverged: the loss became {loss} within {seen} images. Nothing was "
                f"registered. Try a learning rate below {self._plan.settings.learning_rate:g}."
            )
        progress = TrainingProgress(seen, total, loss)
        unrecorded_count = seen - (self.history[-1].seen if self.history else 0)
        if seen == total or unrecorded_count * _MAX_HISTORY_POINTS >= total:
            self.history.append(progress)
        return progress


def _choose_batch_size(epoch_size: int, group: ProcessGroup, device: str) -> int:
    """Aims at 256 steps per epoch, within what fits in the workers' memory."""
    max_batch_size = min(512, group.size * (32 if device == "cpu" else 256))
    return min(max(32, epoch_size // 256), max_batch_size)


def _compute_learning_rate_scale(fraction_done: float) -> float:
    """A linear warmup, then cosine decay to zero."""
    decay = (1 + math.cos(math.pi * min(fraction_done, 1))) / 2
    return min(fraction_done / _WARMUP_FRACTION, decay)
