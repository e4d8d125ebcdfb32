"""The built-in architectures. Weights are named as in `arcface_torch`, whose checkpoints load."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import onnx

from kithface.encoders.graph.builder import ArchitectureMismatchError, GraphBuilder, Weights
from kithface.errors import KithfaceError


def _build_iresnet(depths: tuple[int, int, int, int], builder: GraphBuilder) -> str:
    x = builder.add_conv("input", "conv1", 64, 3)
    x = builder.add_prelu(builder.add_batch_norm(x, "bn1"), "prelu")
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            name = f"layer{stage + 1}.{block}"
            y = builder.add_batch_norm(x, f"{name}.bn1")
            y = builder.add_conv(y, f"{name}.conv1", width, 3)
            y = builder.add_prelu(builder.add_batch_norm(y, f"{name}.bn2"), f"{name}.prelu")
            y = builder.add_conv(y, f"{name}.conv2", width, 3, stride=1 if block else 2)
            y = builder.add_batch_norm(y, f"{name}.bn3")
            if block == 0:
                x = builder.add_conv(x, f"{name}.downsample.0", width, 1, stride=2)
                x = builder.add_batch_norm(x, f"{name}.downsample.1")
            x = builder.add_node("Add", y, x)
    x = builder.add_linear(builder.add_batch_norm(x, "bn2"), "fc", 512, input_area=49, bias=True)
    return builder.add_batch_norm(x, "features")


def _build_mobilefacenet(builder: GraphBuilder) -> str:
    def add_bottleneck(x: str, name: str, hidden_width: int, width: int, stride: int) -> str:
        groups = hidden_width
        x = _add_conv_norm_prelu(builder, x, f"{name}.layers.0", hidden_width, 1)
        x = _add_conv_norm_prelu(builder, x, f"{name}.layers.1", hidden_width, 3, stride, groups)
        return _add_conv_norm(builder, x, f"{name}.layers.2", width, 1)

    x = _add_conv_norm_prelu(builder, "input", "layers.0", 128, 3, 2)
    x = _add_conv_norm_prelu(builder, x, "layers.1", 128, 3, 1, 64)
    stages = (2, 128, 128, 4), (4, 256, 256, 6), (6, 512, 256, 2)
    for index, hidden_width, width, depth in stages:
        x = add_bottleneck(x, f"layers.{index}", hidden_width, width, 2)
        for block in range(depth):
            y = add_bottleneck(x, f"layers.{index + 1}.layers.{block}", width, width, 1)
            x = builder.add_node("Add", x, y)
    x = _add_conv_norm_prelu(builder, x, "conv_sep", 512, 1)
    x = _add_conv_norm(builder, x, "features.layers.0", 512, 7, 1, 512)
    x = builder.add_linear(x, "features.layers.2", 512, input_area=1)
    return builder.add_batch_norm(x, "features.layers.3")


def _build_tiny(builder: GraphBuilder) -> str:
    """Trains in seconds on a CPU. For demos and tests, not for real faces."""
    x = builder.add_node("AveragePool", "input", kernel_shape=[2, 2], strides=[2, 2])
    for index, (width, stride) in enumerate(((16, 2), (32, 2), (64, 2), (64, 1))):
        x = _add_conv_norm_prelu(builder, x, f"layers.{index}", width, 3, stride)
    return builder.add_batch_norm(builder.add_linear(x, "fc", 64, input_area=49), "features")


def _add_conv_norm(builder: GraphBuilder, x: str, name: str, *conv_arguments: int) -> str:
    x = builder.add_conv(x, f"{name}.layers.0", *conv_arguments)
    return builder.add_batch_norm(x, f"{name}.layers.1")


def _add_conv_norm_prelu(builder: GraphBuilder, x: str, name: str, *conv_arguments: int) -> str:
    return builder.add_prelu(_add_conv_norm(builder, x, name, *conv_arguments), f"{name}.layers.2")


BACKBONES: dict[str, Callable[[GraphBuilder], str]] = {
    "mobilefacenet": _build_mobilefacenet,
    "iresnet18": partial(_build_iresnet, (2, 2, 2, 2)),
    "iresnet34": partial(_build_iresnet, (3, 4, 6, 3)),
    "iresnet50": partial(_build_iresnet, (3, 4, 14, 3)),
    "iresnet100": partial(_build_iresnet, (3, 13, 30, 3)),
    "tiny": _build_tiny,
}


def build_random_backbone(backbone: str, seed: int) -> onnx.ModelProto:
    builder = GraphBuilder(seed)
    return builder.build_model(BACKBONES[backbone](builder))


def build_from_state_dict(weights: Weights) -> onnx.ModelProto:
    for build_backbone in BACKBONES.values():
        with suppress(ArchitectureMismatchError):
            builder = GraphBuilder(state_dict=weights)
            return builder.build_model(build_backbone(builder))
    raise KithfaceError(
        f"The checkpoint matches none of {', '.join(BACKBONES)}; export it to ONNX."
    )
