"""Converts an ONNX graph to the canonical form of an `Encoder`."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from kithface.encoders.encoder import Encoder
from kithface.errors import KithfaceError
from kithface.vision import FACE_SIZE

type Scaling = tuple[float, float]
"""The mean and the divisor that a model expects to be applied to 0..255 pixels."""


def standardize_graph(model: onnx.ModelProto, scaling: Scaling | None = None) -> Encoder:
    """Makes the batch size dynamic and moves input scaling into the graph. Modifies `model`."""
    graph = model.graph
    weight_names = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weight_names]
    shapes = [[d.dim_value for d in value.type.tensor_type.shape.dim][1:] for value in inputs]
    if shapes != [[3, FACE_SIZE, FACE_SIZE]] or len(graph.output) != 1:
        raise KithfaceError(
            f"This is not a face encoder: expected one N × 3 × {FACE_SIZE} × {FACE_SIZE} input "
            f"and one output, got input shapes {shapes} and {len(graph.output)} output(s)."
        )
    for tensor in graph.initializer:
        if onnx.external_data_helper.uses_external_data(tensor):
            raise KithfaceError(
                "This model stores its weights in other files; save it as one file."
            )
    del graph.input[:], graph.value_info[:]
    graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)  # before version 4, weights had to be inputs too
    _make_batch_dimension_dynamic(graph)
    if scaling or [node.op_type for node in graph.node[:2]] != ["Sub", "Mul"]:
        _prepend_scaling(graph, *(scaling or (127.5, 127.5)))
    return Encoder.from_onnx(model.SerializeToString())


def _make_batch_dimension_dynamic(graph: onnx.GraphProto) -> None:
    fixed_batch_size = graph.input[0].type.tensor_type.shape.dim[0].dim_value
    shape_names = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    constants = [(tensor.name, tensor) for tensor in graph.initializer]
    constants += [(n.output[0], n.attribute[0].t) for n in graph.node if n.op_type == "Constant"]
    for name, tensor in constants:
        if name in shape_names and (shape := numpy_helper.to_array(tensor))[0] == fixed_batch_size:
            tensor.CopyFrom(numpy_helper.from_array(np.r_[0, shape[1:]], name))
    for value in (graph.input[0], graph.output[0]):
        for dimension in value.type.tensor_type.shape.dim[:1]:
            dimension.dim_param = "batch"


def _prepend_scaling(graph: onnx.GraphProto, mean: float, divisor: float) -> None:
    if graph.input[0].name == "kithface.pixels":
        raise KithfaceError("This model scales its own input. Leave out --mean and --std.")
    original_input, graph.input[0].name = graph.input[0].name, "kithface.pixels"
    for name, value in (("kithface.mean", mean), ("kithface.gain", 1 / divisor)):
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
    graph.node.insert(
        0, helper.make_node("Mul", ["kithface.centred", "kithface.gain"], [original_input])
    )
    graph.node.insert(
        0, helper.make_node("Sub", ["kithface.pixels", "kithface.mean"], ["kithface.centred"])
    )
