"""The ONNX attributes that the PyTorch operators accept. An unlisted attribute is unsupported."""

from collections.abc import Callable
from typing import Any

import onnx

type _Predicate = Callable[[Any], bool]


def _accept_any(value: Any) -> bool:
    return True


def _accept_only(*accepted_values: Any) -> _Predicate:
    return lambda value: value in accepted_values


def _is_2d(values: list[int]) -> bool:
    return len(values) == 2


def _accept_attributes(*names: str) -> dict[str, _Predicate]:
    return dict.fromkeys(names, _accept_any)


_POOL_ARGUMENTS = _accept_attributes("ceil_mode", "strides") | {
    "kernel_shape": _is_2d,
    "pads": lambda pads: pads[:2] == pads[2:],  # PyTorch pads both ends of an axis equally
}
_ARGUMENTS: dict[str, dict[str, _Predicate]] = {
    "AveragePool": _POOL_ARGUMENTS | _accept_attributes("count_include_pad"),
    "BatchNormalization": _accept_attributes("epsilon", "momentum"),
    "Clip": _accept_attributes("min", "max"),
    "Concat": _accept_attributes("axis"),
    "Constant": _accept_attributes("value"),
    "Conv": {
        "auto_pad": _accept_only(b"NOTSET", b"VALID", b"SAME_UPPER", b"SAME_LOWER"),
        "dilations": _is_2d,
        "group": _accept_any,
        "pads": lambda pads: len(pads) == 4,
        "strides": _is_2d,
    },
    "Flatten": {"axis": lambda axis: axis > 0 or axis == -1},
    "Gather": _accept_attributes("axis"),
    "Gemm": _accept_attributes("alpha", "beta", "transA", "transB"),
    "HardSigmoid": _accept_attributes("alpha", "beta"),
    "LeakyRelu": _accept_attributes("alpha"),
    "MaxPool": _POOL_ARGUMENTS,
    "ReduceL2": _accept_attributes("axes", "keepdims"),
    "ReduceMean": _accept_attributes("axes", "keepdims"),
    "Reshape": _accept_attributes("allowzero"),
    "Shape": _accept_attributes("start", "end"),
    "Squeeze": _accept_attributes("axes"),
    "Transpose": _accept_attributes("perm"),
    "Unsqueeze": _accept_attributes("axes"),
}
"""The attributes that each operator takes as keyword arguments, and the values it implements."""

_POOL_NO_OPS = {"auto_pad": _accept_only(b"NOTSET", b"VALID"), "dilations": _accept_only([1, 1])}
_NO_OPS: dict[str, dict[str, _Predicate]] = {
    "AveragePool": _POOL_NO_OPS,
    "BatchNormalization": {
        "is_test": _accept_only(1),
        "spatial": _accept_only(1),
        "training_mode": _accept_only(0),
    },
    "Conv": {"kernel_shape": _is_2d},  # it duplicates the weight's shape
    "Dropout": _accept_attributes("ratio", "seed") | {"is_test": _accept_only(1)},
    "MaxPool": _POOL_NO_OPS | {"storage_order": _accept_only(0)},
    "ReduceL2": {"noop_with_empty_axes": _accept_only(0)},
    "ReduceMean": {"noop_with_empty_axes": _accept_only(0)},
}
"""The attributes that no operator takes, and the values at which they do not affect inference."""


def find_unsupported_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    attributes = _read_attributes(node)
    predicates = _ARGUMENTS.get(node.op_type, {}) | _NO_OPS.get(node.op_type, {})
    if attributes.get("auto_pad", b"NOTSET") != b"NOTSET":
        predicates["pads"] = lambda pads: not any(pads)  # the two are mutually exclusive
    return {
        name: value
        for name, value in attributes.items()
        if not (name in predicates and predicates[name](value))
    }


def read_keyword_arguments(node: onnx.NodeProto) -> dict[str, Any]:
    """`node` must have no unsupported attributes."""
    no_ops = _NO_OPS.get(node.op_type, {})
    return {name: value for name, value in _read_attributes(node).items() if name not in no_ops}


def _read_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {
        attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute
    }
