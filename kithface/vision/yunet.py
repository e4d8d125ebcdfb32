"""The YuNet network at one scale. onnxruntime runs it over twice as fast as OpenCV does."""

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from kithface.common.onnx_session import open_session
from kithface.errors import KithfaceError
from kithface.vision.crops import Image

_STRIDES = (8, 16, 32)
_OUTPUT_NAMES = [
    f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox", "kps")
]
_SAME_FACE_IOU = 0.3


class YuNet:
    def __init__(self, model: bytes, min_score: float) -> None:
        self._min_score = min_score
        try:
            # onnxruntime would cache a memory pattern for each image size, without bound.
            self._session = open_session(_remove_static_shapes(model), enable_mem_pattern=False)
            self.detect_faces(np.zeros((64, 32, 3), np.uint8))
        except Exception as error:  # protobuf's and onnxruntime's errors share no narrower base
            raise KithfaceError(
                "The detector is not a YuNet model, such as face_detection_yunet_2023mar.onnx."
            ) from error

    def detect_faces(self, image: Image, border: int = 0) -> NDArray[np.float32]:
        """One row per face: x, y, width, height, five landmarks' x and y, and the score."""
        height, width = image.shape[:2]
        padded_shape = [-(-(side + 2 * border) // 32) * 32 for side in (height, width)]
        pixels = np.zeros((1, 3, *padded_shape), np.float32)
        for plane, channel in zip(pixels[0], reversed(cv2.split(image)), strict=True):
            plane[border : border + height, border : border + width] = channel
        outputs = iter(self._session.run(_OUTPUT_NAMES, {"input": pixels}))
        candidates = []
        for stride in _STRIDES:
            class_scores, objectness, boxes, landmarks = (next(outputs)[0] for _ in range(4))
            scores = np.sqrt(class_scores * objectness)
            [indices] = np.nonzero(scores[:, 0] >= self._min_score)
            if len(indices):
                cells = np.stack(np.divmod(indices, padded_shape[1] // stride)[::-1], 1)
                sizes = np.exp(boxes[indices, 2:]) * stride
                corners = (cells + boxes[indices, :2]) * stride - sizes / 2 - border
                points = (np.tile(cells, 5) + landmarks[indices]) * stride - border
                candidates.append(np.hstack([corners, sizes, points, scores[indices]]))
        if not candidates:
            return np.empty((0, 15), np.float32)
        rows = np.concatenate(candidates, dtype=np.float32)
        kept_indices = cv2.dnn.NMSBoxes(
            rows[:, :4].tolist(), rows[:, 14].tolist(), 0, _SAME_FACE_IOU
        )
        return rows.take(kept_indices, axis=0)


def _remove_static_shapes(model: bytes) -> bytes:
    model_proto = onnx.load_from_string(model)
    del model_proto.graph.value_info[:]
    for value in (*model_proto.graph.input, *model_proto.graph.output):
        value.type.tensor_type.ClearField("shape")
    content: bytes = model_proto.SerializeToString()
    return content
