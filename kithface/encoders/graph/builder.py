"""Builds a network as an ONNX graph, layer by layer."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from kithface.vision import FACE_SIZE

type Weights = Mapping[str, NDArray[np.float32]]


class ArchitectureMismatchError(Exception):
    """The state dict belongs to another architecture."""


class GraphBuilder:
    """Layer methods take and return value names. Without `state_dict`, weights are random."""

    def __init__(self, seed: int = 0, state_dict: Weights | None = None) -> None:
        self._rng = np.random.default_rng(seed)
        self._state_dict = state_dict
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[TensorProto] = []
        self._channels = {"input": 3}

    def add_node(self, op_type: str, *inputs: str, channels: int = 0, **attributes: Any) -> str:
        output = f"{op_type}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        self._channels[output] = channels or self._channels[inputs[0]]
        return output

    def add_conv(
        self,
        x: str,
        name: str,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        groups: int = 1,
    ) -> str:
        """A kernel larger than 3 × 3 covers the whole last feature map, and so is not padded."""
        weight = self._add_weight(
            f"{name}.weight", (out_channels, self._channels[x] // groups, kernel_size, kernel_size)
        )
        pads = [int(kernel_size == 3)] * 4
        return self.add_node(
            "Conv", x, weight, channels=out_channels, strides=[stride] * 2, pads=pads, group=groups
        )

    def add_batch_norm(self, x: str, name: str) -> str:
        initial_values = {"weight": 1.0, "bias": 0.0, "running_mean": 0.0, "running_var": 1.0}
        shape = (self._channels[x],)
        weights = [
            self._add_weight(f"{name}.{key}", shape, fill_value)
            for key, fill_value in initial_values.items()
        ]
        return self.add_node("BatchNormalization", x, *weights)

    def add_prelu(self, x: str, name: str) -> str:
        return self.add_node(
            "PRelu", x, self._add_weight(f"{name}.weight", (self._channels[x], 1, 1), 0.25)
        )

    def add_linear(
        self, x: str, name: str, out_channels: int, input_area: int, bias: bool = False
    ) -> str:
        weights = [
            self._add_weight(f"{name}.weight", (out_channels, self._channels[x] * input_area))
        ]
        if bias:
            weights.append(self._add_weight(f"{name}.bias", (out_channels,), 0.0))
        return self.add_node(
            "Gemm", self.add_node("Flatten", x), *weights, channels=out_channels, transB=1
        )

    def build_model(self, x: str, input_side: int = FACE_SIZE) -> onnx.ModelProto:
        used_keys = {tensor.name for tensor in self._initializers}
        if any(not key.endswith("_tracked") for key in (self._state_dict or {}).keys() - used_keys):
            raise ArchitectureMismatchError
        shapes: dict[str, list[str | int]] = {
            "input": ["batch", 3, input_side, input_side],
            x: ["batch", self._channels[x]],
        }
        input_info, output_info = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in shapes.items()
        )
        graph = helper.make_graph(
            self._nodes, "encoder", [input_info], [output_info], self._initializers
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def _add_weight(
        self, name: str, shape: tuple[int, ...], fill_value: float | None = None
    ) -> str:
        if self._state_dict is not None:
            value = self._state_dict.get(name)
            if value is None or value.size != prod(shape):
                raise ArchitectureMismatchError
        elif fill_value is None:
            value = self._rng.standard_normal(shape, np.float32) * (2 / prod(shape[1:])) ** 0.5
        else:
            value = np.full(shape, fill_value, np.float32)
        self._initializers.append(numpy_helper.from_array(value.reshape(shape), name))
        return name
