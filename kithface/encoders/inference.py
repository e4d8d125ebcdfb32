"""Runs an encoder: OpenVINO on a CPU, PyTorch on a GPU."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings
from kithface.common.hardware import get_cpu_count, select_device
from kithface.common.progress import ProgressCallback, ignore_progress
from kithface.encoders.encoder import Encoder
from kithface.encoders.openvino_runtime import compile_for_cpu
from kithface.vision import FACE_SIZE
from kithface.vision.crops import decode_face

FaceBatch = NDArray[np.uint8]
type _BatchRunner = Callable[[FaceBatch], Embeddings]

_DECODE_BATCH_SIZE = 256


class Embedder:
    """Thread-safe. An encoder that PyTorch cannot run uses the CPU, whatever `device` is."""

    def __init__(self, encoder: Encoder, device: str = "cpu", threads: int = 1) -> None:
        if device == "cpu" or not _is_supported_by_pytorch(encoder):
            # Small batches fit in the cache, and concurrent batches scale better than threads
            # within one convolution. Each change of batch size costs OpenVINO 3 ms.
            self._batch_size, self._min_faces_to_batch = 4, 16
            self._run_batch = _create_cpu_runner(encoder, threads)
            self._executor = ThreadPoolExecutor(threads)
        else:
            self._batch_size, self._min_faces_to_batch = 256, 2
            self._run_batch = _create_gpu_runner(encoder, device)
            self._executor = ThreadPoolExecutor(1)

    @classmethod
    def for_best_device(cls, encoder: Encoder, threads: int | None = None) -> "Embedder":
        """Uses the GPU if there is one, else `threads` CPU threads (by default one per core)."""
        return cls(encoder, select_device(), threads or get_cpu_count())

    @property
    def dimension(self) -> int:
        return int(self.embed([np.zeros((FACE_SIZE, FACE_SIZE, 3), np.uint8)]).shape[1])

    def embed(self, faces: Sequence[FaceBatch]) -> Embeddings:
        """The embeddings are not normalized, since prototypes are weighted by their norms."""
        batch_size = self._batch_size if len(faces) >= self._min_faces_to_batch else 1
        batches = [np.stack(batch) for batch in batched(faces, batch_size)]
        if len(batches) == 1:
            return self._run_batch(batches[0])
        return np.concatenate(list(self._executor.map(self._run_batch, batches)))

    def embed_encoded_images(
        self, images: Sequence[bytes], progress: ProgressCallback = ignore_progress
    ) -> Embeddings:
        """Decodes in batches, so that decoded pixels take a bounded amount of memory."""
        embeddings, completed = [], 0
        for batch in batched(images, _DECODE_BATCH_SIZE):
            embeddings.append(self.embed([decode_face(image) for image in batch]))
            completed += len(batch)
            progress("Features", completed, len(images))
        return np.concatenate(embeddings)


def to_nchw_float(faces: FaceBatch) -> NDArray[np.float32]:
    return faces.transpose(0, 3, 1, 2).astype(np.float32, order="C")


def _create_cpu_runner(encoder: Encoder, thread_count: int) -> _BatchRunner:
    run_inference = compile_for_cpu(encoder, thread_count)
    return lambda faces: run_inference(to_nchw_float(faces))


def _is_supported_by_pytorch(encoder: Encoder) -> bool:
    import onnx

    from kithface.encoders.pytorch.network import find_unsupported_operators

    return not find_unsupported_operators(onnx.load_from_string(encoder.onnx).graph)


def _create_gpu_runner(encoder: Encoder, device: str) -> _BatchRunner:
    import torch

    from kithface.encoders.graph.optimization import fold_constants
    from kithface.encoders.pytorch.network import OnnxModule

    network = OnnxModule(fold_constants(encoder)).to(device).eval()

    def run_batch(faces: FaceBatch) -> Embeddings:
        with torch.inference_mode():
            embeddings: Embeddings = network(torch.from_numpy(faces).to(device)).cpu().numpy()
        return embeddings

    return run_batch
