"""DeepSpeed's engine for a training state, with a state dict that any worker count can load.

The engine owns the encoder. The head stays outside it, since each worker has different classes.
"""

from typing import Any

import deepspeed
import torch
from deepspeed.utils import safe_get_full_optimizer_state, safe_set_full_optimizer_state
from torch import Tensor

from kithface.adaptation.training.step import MAX_GRADIENT_NORM, TrainingState
from kithface.vision import FACE_SIZE
from ray_jobs.compat import disable_deepspeed_op_builds

_ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")


def create_engine(
    state: TrainingState, local_batch_size: int, state_dict: dict[str, Tensor] | None
) -> Any:
    """Returns an `Engine` with ZeRO stage 1. `state_dict` is from `gather_state_dict`."""
    if state_dict:
        _load_weights(state, state_dict)  # before ZeRO copies them into its partitions
    parameter_count = sum(parameter.numel() for parameter in state.network.parameters())
    config = {
        "train_micro_batch_size_per_gpu": local_batch_size,
        "gradient_clipping": MAX_GRADIENT_NORM,
        "zero_optimization": {"stage": 1, "reduce_bucket_size": 2 * parameter_count},
        "torch_autocast": {"enabled": state.device != "cpu", "dtype": "bfloat16"},
    }
    disable_deepspeed_op_builds()
    engine, *_ = deepspeed.initialize(model=state.network, optimizer=state.optimizer, config=config)
    if state_dict:
        # Adam allocates its state, and ZeRO links it to the parameters, only in the first step.
        # This step changes no parameter: its gradient and its learning rate are zero.
        shape = (local_batch_size, FACE_SIZE, FACE_SIZE, 3)
        faces = torch.randint(256, shape, dtype=torch.uint8, device=state.device)
        engine.backward(0 * engine(faces).float().mean())
        engine.step()
        _load_weights(state, state_dict)  # in base training, it changed the BatchNorm statistics
        _load_optimizer_state(state, state_dict)
    return engine


def gather_state_dict(state: TrainingState) -> dict[str, Tensor]:
    """Returns the unsharded weights and optimizer state. This is a collective operation."""
    [partition_state] = state.optimizer.state.values()
    tensors = state.network.state_dict()
    tensors |= {"head": state.head.gather_weights(), "step": partition_state["step"]}
    for name, parameter in state.network.named_parameters():
        for moment in _ADAM_MOMENTS:
            tensors[f"{name}.{moment}"] = safe_get_full_optimizer_state(parameter, moment)
    return tensors


def _load_weights(state: TrainingState, state_dict: dict[str, Tensor]) -> None:
    state.network.load_state_dict({name: state_dict[name] for name in state.network.state_dict()})
    state.head.load_weights(state_dict["head"])


def _load_optimizer_state(state: TrainingState, state_dict: dict[str, Tensor]) -> None:
    [partition_state] = state.optimizer.state.values()
    partition_state["step"].copy_(state_dict["step"])
    for name, parameter in state.network.named_parameters():
        for moment in _ADAM_MOMENTS:
            value = state_dict[f"{name}.{moment}"].to(state.device)
            safe_set_full_optimizer_state(parameter, value, moment)
