"""Passive liveness: distinguishes a live face from a photo presented to the camera."""

from collections.abc import Sequence
from statistics import fmean

import cv2
import numpy as np

from kithface.common.onnx_session import open_session
from kithface.errors import KithfaceError
from kithface.vision.crops import Image
from kithface.vision.detect import FaceDetection
from kithface.vision.rotation import get_upright_size

INPUT_SIDE = 80
MIN_FACE_HEIGHT = 48
"""In pixels. A smaller face has too little texture to classify."""

_MIN_CHROMA = 1.0
"""In 8-bit levels. The model was trained on color images, and rejects every grayscale one."""
_CONTEXT_SCALE = 2.7
"""The side of the model's input, in multiples of the face's side."""
_LIVE_CLASS = 1


def crop_context(image: Image, face: FaceDetection) -> Image | None:
    """The model's input, or None if the face is outside the model's range."""
    upright_size = np.array(get_upright_size(face))
    if upright_size[1] < MIN_FACE_HEIGHT:
        return None
    frame_size, box_size = np.array(image.shape[1::-1]), np.maximum((face.width, face.height), 1)
    context_scale = min(_CONTEXT_SCALE, *(frame_size / box_size))
    half_size = context_scale * box_size / 2
    x, y = np.clip(face.center, half_size, frame_size - half_size) - 0.5
    # The model was trained on crops that were downscaled without antialiasing, as this warp does.
    scales = INPUT_SIDE / (context_scale * upright_size)
    matrix = cv2.getRotationMatrix2D((x, y), face.angle, 1)
    matrix[:, 2] -= x, y
    matrix = matrix * scales[:, None]
    matrix[:, 2] += (INPUT_SIDE - 1) / 2
    size = INPUT_SIDE, INPUT_SIDE
    patch = np.asarray(cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REFLECT), np.uint8)
    return patch if np.ptp(patch, axis=2).mean() >= _MIN_CHROMA else None


class LivenessModel:
    """Thread-safe."""

    def __init__(self, model: bytes) -> None:
        try:
            self._session = open_session(model)
            self.predict_live_probability([np.zeros((INPUT_SIDE, INPUT_SIDE, 3), np.uint8)])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise KithfaceError(
                "The stored liveness model is damaged. Run `kithface model liveness` again."
            ) from error

    def predict_live_probability(self, context_crops: Sequence[Image]) -> float:
        """The mean probability of being live, over one person's `crop_context` results."""
        bgr = np.stack(context_crops)[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32, order="C")
        probabilities = self._session.run(None, {"input": bgr})[0]
        return fmean(probabilities[:, _LIVE_CLASS].tolist())
