"""Every use of a private name of Ray Train or DeepSpeed. `test_compat.py` checks each."""

from typing import Any

from ray.train.torch import TorchTrainer


class TorchTrainerWithoutCleaner(TorchTrainer):
    """Omits the placement group cleaner. It needs Ray's dashboard, and outlives a killed run."""

    def _create_default_callbacks(self) -> list[Any]:
        defaults = super()._create_default_callbacks()  # type: ignore[misc]
        callbacks = [c for c in defaults if type(c).__name__ != "PlacementGroupCleanerCallback"]
        assert len(callbacks) == len(defaults) - 1, "Ray has no PlacementGroupCleanerCallback."
        return callbacks


def disable_deepspeed_op_builds() -> None:
    """Otherwise DeepSpeed compiles a shared-memory operator, for a minute, at its first start."""
    import deepspeed

    deepspeed.ops.__compatible_ops__ = {}
