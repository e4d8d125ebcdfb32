"""Converts Minivision's MiniFASNetV2 checkpoint to ONNX, so that serving needs no PyTorch."""

from kithface.encoders.checkpoints import read_state_dict
from kithface.encoders.graph.builder import ArchitectureMismatchError, GraphBuilder, Weights
from kithface.errors import KithfaceError
from kithface.vision.liveness import INPUT_SIDE

_STAGES = (("conv_23", "conv_3", 4), ("conv_34", "conv_4", 6), ("conv_45", "conv_5", 2))
"""The strided bottleneck's name, and the name and count of the residual ones after it."""


def convert_minifasnet(checkpoint: bytes, file_name: str) -> bytes:
    try:
        return _build_graph(read_state_dict(checkpoint, file_name))
    except (KeyError, ArchitectureMismatchError):
        raise KithfaceError(
            f"{file_name} is not a MiniFASNetV2 checkpoint, such as 2.7_80x80_MiniFASNetV2.pth."
        ) from None


def _build_graph(weights: Weights) -> bytes:
    """The network is pruned, so each layer's width is read from its tensor."""
    builder = GraphBuilder(state_dict=weights)

    def add_convolution(x: str, name: str, stride: int = 1) -> str:
        width, group_width, kernel_size, _ = weights[f"{name}.conv.weight"].shape
        x = builder.add_conv(
            x, f"{name}.conv", width, kernel_size, stride, width if group_width == 1 else 1
        )
        x = builder.add_batch_norm(x, f"{name}.bn")
        return builder.add_prelu(x, f"{name}.prelu") if f"{name}.prelu.weight" in weights else x

    def add_bottleneck(x: str, name: str, stride: int = 1) -> str:
        x = add_convolution(add_convolution(x, f"{name}.conv"), f"{name}.conv_dw", stride)
        return add_convolution(x, f"{name}.project")

    x = add_convolution(add_convolution("input", "conv1", 2), "conv2_dw")
    for strided, residual, depth in _STAGES:
        x = add_bottleneck(x, strided, 2)
        for block in range(depth):
            x = builder.add_node("Add", x, add_bottleneck(x, f"{residual}.model.{block}"))
    x = add_convolution(add_convolution(x, "conv_6_sep"), "conv_6_dw")
    x = builder.add_batch_norm(
        builder.add_linear(x, "linear", len(weights["linear.weight"]), input_area=1), "bn"
    )
    x = builder.add_node("Softmax", builder.add_linear(x, "prob", 3, input_area=1))
    return bytes(builder.build_model(x, INPUT_SIDE).SerializeToString())
