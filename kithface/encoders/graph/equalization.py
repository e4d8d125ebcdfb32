"""Equalizes the channel ranges at each depthwise layer's input, without changing the output.

In 8 bits all channels of a tensor have one scale, so a low-magnitude channel rounds to zero, and a
depthwise filter reads no other channel. Positive scaling commutes with ReLU and PReLU, so the
preceding convolution can multiply a channel by a gain, and the depthwise one divide by it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from kithface.common.onnx_session import open_session

_MAX_GAIN = 100
"""A channel that is near zero on the calibration inputs may be larger on other inputs."""


def equalize_channels(model: onnx.ModelProto, inputs: Iterable[NDArray[np.float32]]) -> None:
    """Modifies `model` in place. Its BatchNorm layers must already be folded."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    if not (pairs := list(_iter_conv_pairs(model.graph, weights))):
        return

    def scale_weights(name: str, gains: NDArray[np.floating]) -> None:
        scaled = (numpy_helper.to_array(weights[name]).T * gains).T
        weights[name].CopyFrom(numpy_helper.from_array(scaled, name))

    input_names = [depthwise.input[0] for _, depthwise in pairs]
    for (upstream, depthwise), maxima in zip(
        pairs, _measure_channel_maxima(model, input_names, inputs), strict=True
    ):
        gains = 1 / np.maximum(maxima / max(float(maxima.max()), 1e-30), 1 / _MAX_GAIN)
        for name in upstream.input[1:]:
            scale_weights(name, gains)
        scale_weights(depthwise.input[1], 1 / gains)


def _iter_conv_pairs(
    graph: onnx.GraphProto, weights: dict[str, onnx.TensorProto]
) -> Iterator[tuple[onnx.NodeProto, onnx.NodeProto]]:
    """Yields each convolution whose only consumer is depthwise, paired with that consumer."""
    producers = {node.output[0]: node for node in graph.node}
    use_counts = Counter(name for node in graph.node for name in node.input)

    def is_conv_with_unshared_weights(node: onnx.NodeProto) -> bool:
        return node.op_type == "Conv" and all(
            n in weights and use_counts[n] == 1 for n in node.input[1:]
        )

    for node in filter(is_conv_with_unshared_weights, graph.node):
        groups = next((attribute.i for attribute in node.attribute if attribute.name == "group"), 1)
        if weights[node.input[1]].dims[:2] != [groups, 1]:
            continue
        source = node.input[0]
        while use_counts[source] == 1 and (producer := producers.get(source)):
            if is_conv_with_unshared_weights(producer):
                yield producer, node
            if producer.op_type not in ("Relu", "PRelu", "LeakyRelu"):
                break
            source = producer.input[0]


def _measure_channel_maxima(
    model: onnx.ModelProto, names: list[str], inputs: Iterable[NDArray[np.float32]]
) -> list[NDArray[np.float32]]:
    """Returns the maximum magnitude per channel, for each value in `names`."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = open_session(probe.SerializeToString())
    maxima_by_batch = [
        [
            np.abs(value).max((0, 2, 3))
            for value in session.run(names, {probe.graph.input[0].name: pixels})
        ]
        for pixels in inputs
    ]
    return [np.max(maxima, axis=0) for maxima in zip(*maxima_by_batch, strict=True)]
