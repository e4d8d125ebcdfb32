"""Runs an encoder on the CPU. onnxruntime takes up to three times as long for the same output."""

import sys
import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings
from kithface.encoders.encoder import Encoder
from kithface.vision import FACE_SIZE

_WARM_UP_LOCK = threading.Lock()


def compile_for_cpu(
    encoder: Encoder, thread_count: int = 1
) -> Callable[[NDArray[np.float32]], Embeddings]:
    """Returns a thread-safe function from contiguous NCHW pixels to embeddings."""
    # The model converter is optional, and is the only part of OpenVINO that has telemetry.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    properties = {
        "INFERENCE_NUM_THREADS": thread_count,
        "NUM_STREAMS": thread_count,
        "ENABLE_CPU_PINNING": False,
        "INFERENCE_PRECISION_HINT": "f32",  # the default varies by CPU, and so would embeddings
    }
    core, thread_state = openvino.Core(), threading.local()
    model = core.compile_model(core.read_model(encoder.onnx), "CPU", properties)

    def run_inference(pixels: NDArray[np.float32]) -> Embeddings:
        if not hasattr(thread_state, "request"):
            thread_state.request = model.create_infer_request()
        embeddings: Embeddings = thread_state.request.infer(pixels, share_inputs=True)[0]
        return embeddings

    # OpenVINO initializes a table in a process's first inference, and deadlocks if two threads do.
    with _WARM_UP_LOCK:
        run_inference(np.zeros((1, 3, FACE_SIZE, FACE_SIZE), np.float32))
    return run_inference
