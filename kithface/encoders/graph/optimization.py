"""Constant folding and 8-bit quantization, with onnxruntime's tools."""

import logging
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from numpy.typing import NDArray

from kithface.common.onnx_session import GraphOptimizationLevel, open_session
from kithface.encoders.encoder import Encoder
from kithface.encoders.graph.equalization import equalize_channels

_QUANTIZED_OP_TYPES = ["Conv", "Gemm"]
_MIN_PER_CHANNEL_OPSET = 13


def fold_constants(encoder: Encoder) -> Encoder:
    """Returns an equivalent encoder, with constants and BatchNorm folded where that is exact."""
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "folded.onnx")
        open_session(
            encoder.onnx,
            graph_optimization_level=GraphOptimizationLevel.ORT_ENABLE_BASIC,
            optimized_model_filepath=str(output_path),
        )
        return Encoder.from_onnx(output_path.read_bytes())


def quantize_graph(
    folded_encoder: Encoder, iter_calibration_inputs: Callable[[], Iterable[NDArray[np.float32]]]
) -> Encoder:
    """`iter_calibration_inputs` yields NCHW batches, and is called once for each of two passes."""
    from onnxruntime.quantization import QuantType, quantize_static

    model = onnx.load_from_string(folded_encoder.onnx)
    equalize_channels(model, iter_calibration_inputs())
    opset_version = next(opset.version for opset in model.opset_import if not opset.domain)
    if opset_version < _MIN_PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, _MIN_PER_CHANNEL_OPSET)
    feeds = ({model.graph.input[0].name: pixels} for pixels in iter_calibration_inputs())
    # onnxruntime recommends a preprocessing step, which `fold_constants` has already done.
    logging.getLogger().addFilter(lambda record: "pre-process" not in str(record.msg))
    with tempfile.TemporaryDirectory() as directory:
        quantize_static(
            model,
            output_path := Path(directory, "quantized.onnx"),
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=_QUANTIZED_OP_TYPES,
            per_channel=True,
            reduce_range=True,  # with 8-bit weights, sums overflow on a CPU that lacks VNNI
            activation_type=QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": _QUANTIZED_OP_TYPES},
        )
        return Encoder.from_onnx(output_path.read_bytes())
