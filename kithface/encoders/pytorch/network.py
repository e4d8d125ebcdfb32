"""Makes an ONNX encoder trainable, and writes the trained weights back into its graph."""

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from kithface.encoders.encoder import Encoder
from kithface.encoders.openvino_runtime import compile_for_cpu
from kithface.encoders.pytorch.attributes import find_unsupported_attributes, read_keyword_arguments
from kithface.encoders.pytorch.operators import OPERATORS
from kithface.errors import KithfaceError
from kithface.vision import FACE_SIZE

EXPORT_TOLERANCE = 1e-3
"""The maximum relative L2 error between the outputs of PyTorch and of the exported encoder."""

_TRAINABLE_INPUTS = {
    "BatchNormalization": slice(1, 3),
    "Conv": slice(1, 3),
    "Gemm": slice(1, 3),
    "MatMul": slice(1, 2),
    "PRelu": slice(1, 2),
}


def find_unsupported_operators(graph: onnx.GraphProto) -> list[str]:
    """Returns descriptions such as `Erf` and `MaxPool(dilations=[2, 2])`."""
    descriptions = set()
    for node in graph.node:
        if node.op_type not in OPERATORS and node.op_type != "Constant":
            descriptions.add(node.op_type)
        else:
            attributes = find_unsupported_attributes(node).items()
            descriptions.update(f"{node.op_type}({name}={value!r})" for name, value in attributes)
    return sorted(descriptions)


class ScaledParameter(nn.Module):
    """A trainable tensor, stored relative to its initial root mean square.

    Pretrained layers differ in scale by orders of magnitude. In these units Adam's step is a
    relative change, so one learning rate suits every layer of every encoder.
    """

    scale: Tensor

    def __init__(self, initial_value: Tensor, per_filter: bool) -> None:
        super().__init__()
        # Dead filters decay into denormals, on which a CPU is many times slower.
        initial_value = torch.where(initial_value.abs() < 1e-12, 0, initial_value)
        if per_filter:
            scale = initial_value.square().mean((1, 2, 3), keepdim=True).sqrt()
        else:
            min_scale = 0.1 if initial_value.squeeze().ndim < 2 else 0
            scale = initial_value.square().mean().sqrt().clamp_min(min_scale)
        self.register_buffer("scale", scale, persistent=False)
        self.relative = nn.Parameter(initial_value / scale.clamp_min(1e-20))

    def forward(self) -> Tensor:
        return self.relative * self.scale


class ConstantBuffer(nn.Module):
    value: Tensor

    def __init__(self, value: Tensor) -> None:
        super().__init__()
        self.register_buffer("value", value)

    def forward(self) -> Tensor:
        return self.value


class OnnxModule(nn.Module):
    """BatchNorm uses batch statistics in training mode, and running statistics otherwise."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        graph = onnx.load_from_string(encoder.onnx).graph
        if unsupported := find_unsupported_operators(graph):
            raise KithfaceError(
                f"This encoder can identify but cannot be trained: "
                f"it uses {', '.join(unsupported)}."
            )
        self._encoder = encoder
        nodes = [node for node in graph.node if node.op_type != "Constant"]
        initializers = {tensor.name: tensor for tensor in graph.initializer}
        # The keys are the trainable tensors.
        is_per_filter = {
            name: node.op_type == "Conv" and len(initializers[name].dims) == 4
            for node in nodes
            for name in node.input[_TRAINABLE_INPUTS.get(node.op_type, slice(0))]
            if name in initializers
        }
        initializers |= {
            n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"
        }
        values = {name: torch.tensor(numpy_helper.to_array(t)) for name, t in initializers.items()}
        self._tensor_names = list(values)
        self.tensors = nn.ModuleList(
            ScaledParameter(value, is_per_filter[name])
            if name in is_per_filter
            else ConstantBuffer(value)
            for name, value in values.items()
        )
        self._operations = [
            (
                node.op_type,
                list(node.input),
                node.output[0],
                read_keyword_arguments(node),
            )
            for node in nodes
        ]
        self._last_use_index = {name: i for i, node in enumerate(nodes) for name in node.input}
        self._input_name, self._output_name = graph.input[0].name, graph.output[0].name

    def forward(self, faces_NHWC: Tensor) -> Tensor:
        values = self._compute_values()
        # The permuted view is channels-last, the faster layout on both CPUs and GPUs.
        values[self._input_name] = faces_NHWC.permute(0, 3, 1, 2).float()
        for index, (op_type, inputs, output, attributes) in enumerate(self._operations):
            mode = {"training": self.training} if op_type == "BatchNormalization" else {}
            values[output] = OPERATORS[op_type](*map(values.get, inputs), **attributes, **mode)
            for name in inputs:
                if self._last_use_index[name] == index:
                    values.pop(name, None)
        return values[self._output_name]

    def get_running_statistics(self) -> list[Tensor]:
        """The running means and variances that training mode updates."""
        values = self._compute_values()
        layers = (
            inputs for op_type, inputs, *_ in self._operations if op_type == "BatchNormalization"
        )
        return [values[name] for inputs in layers for name in inputs[3:]]

    @torch.no_grad()
    def export(self) -> Encoder:
        """Returns an encoder with the current weights, after a parity check. Moves to the CPU."""
        values = self.cpu().eval()._compute_values()
        model = onnx.load_from_string(self._encoder.onnx)
        for tensor in model.graph.initializer:
            tensor.CopyFrom(numpy_helper.from_array(values[tensor.name].numpy(), tensor.name))
        encoder = Encoder.from_onnx(model.SerializeToString())
        self._check_parity(encoder)
        return encoder

    def _check_parity(self, exported: Encoder) -> None:
        faces = np.random.default_rng(0).integers(256, size=(2, FACE_SIZE, FACE_SIZE, 3))
        expected = self.forward(torch.from_numpy(faces)).numpy()
        pixels = faces.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        error = np.linalg.norm(compile_for_cpu(exported)(pixels) - expected)
        max_error = EXPORT_TOLERANCE * np.linalg.norm(expected)
        if not error <= max_error:  # also true for NaN
            raise KithfaceError(
                f"The exported encoder does not match PyTorch: the output's L2 error is "
                f"{error:.2e}, and the tolerance is {max_error:.2e}."
            )

    def _compute_values(self) -> dict[str, Tensor]:
        return {
            name: tensor() for name, tensor in zip(self._tensor_names, self.tensors, strict=True)
        }
