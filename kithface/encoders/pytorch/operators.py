"""The ONNX operators of convolutional encoders, in PyTorch.

Each takes the node's inputs by position, and by keyword the attributes that `attributes.py` lists.
As in `torch.nn.functional`, a function is named after its operator.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
    group: int = 1,
    auto_pad: bytes = b"NOTSET",
) -> Tensor:
    if auto_pad in (b"SAME_UPPER", b"SAME_LOWER"):
        axes = zip(x.shape[2:], weight.shape[2:], strides, dilations, strict=True)
        total_pads = [max((k - 1) * d - (size - 1) % s, 0) for size, k, s, d in axes]
        floor_pads, ceil_pads = [m // 2 for m in total_pads], [m - m // 2 for m in total_pads]
        pads = floor_pads + ceil_pads if auto_pad == b"SAME_UPPER" else ceil_pads + floor_pads
    top, left, bottom, right = pads
    if (top, left) != (bottom, right):
        x, top, left = F.pad(x, (left, right, top, bottom)), 0, 0
    return F.conv2d(x, weight, bias, strides, (top, left), dilations, group)


def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training: bool = False,
) -> Tensor:
    # ONNX weights the old statistic, and PyTorch the new one. Rounding removes float32 error.
    update_weight = round(1 - momentum, 6)
    return F.batch_norm(x, mean, variance, scale, bias, training, update_weight, epsilon)


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    is_eager_cpu = x.is_cpu and not torch.compiler.is_compiling()
    apply: Callable[..., Tensor] = _CpuPRelu.apply if is_eager_cpu else F.prelu
    return apply(x, slope.flatten().to(x.dtype))


class _CpuPRelu(torch.autograd.Function):
    """PyTorch's backward pass is not vectorized, and takes 40% of a MobileFaceNet's step."""

    @staticmethod
    def forward(context: Any, x: Tensor, slope: Tensor) -> Tensor:
        context.save_for_backward(x, slope)
        return F.prelu(x, slope)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, slope = context.saved_tensors
        slopes = slope.view(-1, *[1] * (x.ndim - 2))
        positive_gradient = torch.ops.aten.threshold_backward(gradient, x, 0)
        negative_gradient = gradient - positive_gradient
        return positive_gradient.addcmul_(negative_gradient, slopes), negative_gradient.mul_(
            x
        ).sum_to_size(slopes.shape).flatten()


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = (a.T if transA else a) @ (b.T if transB else b)
    return alpha * product if c is None else torch.add(beta * c, product, alpha=alpha)


def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    if allowzero:
        return x.reshape(shape.tolist())
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(shape.tolist())])


def unsqueeze(x: Tensor, axes: Any) -> Tensor:
    for axis in sorted(_convert_to_ints(axes)):
        x = x.unsqueeze(axis)
    return x


def _convert_to_ints(values: Any) -> list[int]:
    """Newer opsets pass as tensors what older ones pass as attributes."""
    return [int(value) for value in values]


def _wrap_pooling(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply_pooling(
        x: Tensor,
        *,
        kernel_shape: Sequence[int],
        strides: Sequence[int] = (1, 1),
        pads: Sequence[int] = (0, 0, 0, 0),
        **flags: int,
    ) -> Tensor:
        options = {name: bool(value) for name, value in flags.items()}
        return pool(x, kernel_shape, strides, pads[:2], **options)

    return apply_pooling


def _wrap_reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes, keepdims=1: reduce(x, dim=_convert_to_ints(axes), keepdim=bool(keepdims))


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "AveragePool": _wrap_pooling(partial(F.avg_pool2d, count_include_pad=False)),
    "BatchNormalization": batch_norm,
    "Clip": lambda x, min=None, max=None: torch.clamp(x, min, max),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": conv,
    "Div": torch.div,
    "Dropout": lambda x, *_: x,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Flatten": lambda x, axis=1: x.flatten(axis).flatten(0, axis - 1),
    "Gather": lambda x, indices, axis=0: x[(slice(None),) * (axis % x.ndim) + (indices,)],
    "Gemm": gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: torch.clamp(alpha * x + beta, 0, 1),
    "HardSwish": F.hardswish,
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "MatMul": torch.matmul,
    "MaxPool": _wrap_pooling(F.max_pool2d),
    "Mul": torch.mul,
    "PRelu": prelu,
    "ReduceL2": _wrap_reduction(torch.linalg.vector_norm),
    "ReduceMean": _wrap_reduction(torch.mean),
    "Relu": torch.relu,
    "Reshape": reshape,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], device=x.device),
    "Sigmoid": torch.sigmoid,
    "Squeeze": lambda x, axes: x.squeeze(_convert_to_ints(axes)),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": unsqueeze,
}
