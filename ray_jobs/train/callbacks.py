"""Callbacks that run in Ray Train's controller actor."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.train import Checkpoint, UserCallback
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kithface.adaptation.plan import TrainingProgress
from kithface.errors import KithfaceError


class StopOnKithfaceError(UserCallback):
    """`FailureConfig` restarts workers after any error, but a `KithfaceError` would recur."""

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        for error in worker_exceptions.values():
            if isinstance(error, KithfaceError):
                raise error  # `fit` raises a `ControllerError` that contains it


class _ProgressPublisher(UserCallback):
    def __init__(self, queue: Queue) -> None:
        self._queue = queue

    def after_report(
        self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Checkpoint | None
    ) -> None:
        self._queue.put(TrainingProgress(**metrics[0]))


@contextmanager
def forward_progress(handler: Callable[[TrainingProgress], None]) -> Iterator[UserCallback]:
    """Yields a callback that passes each report to `handler`, in a thread of this process."""
    # On the driver's node, the queue survives the loss of a worker node.
    this_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": this_node})

    def consume_queue() -> None:
        with suppress(RayError):
            while (progress := queue.get()) is not None:
                handler(progress)

    consumer = threading.Thread(target=consume_queue, daemon=True)
    consumer.start()
    try:
        yield _ProgressPublisher(queue)
        queue.put(None)
        consumer.join()
    finally:
        ray.kill(queue.actor)  # type: ignore[arg-type]
