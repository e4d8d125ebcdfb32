"""Quality checks that decide whether a face may update the gallery."""

import cv2
import numpy as np

from kithface.vision.crops import Image
from kithface.vision.detect import FaceDetection

MIN_DETECTION_SCORE = 0.85
MIN_SHARPNESS = 0.5


def passes_quality_check(crop: Image, face: FaceDetection | None) -> bool:
    """Blurred faces and non-faces have similar embeddings, so they would match impostors."""
    is_confident = face is None or face.score >= MIN_DETECTION_SCORE
    return is_confident and measure_sharpness(crop) >= MIN_SHARPNESS


def is_frontal(face: FaceDetection) -> bool:
    """In a profile view, the nose does not lie between the eyes."""
    left_eye, right_eye, nose = np.array(face.landmarks[:3])
    eye_axis = right_eye - left_eye
    return bool(0 < (nose - left_eye) @ eye_axis < eye_axis @ eye_axis)


def measure_sharpness(crop: Image) -> float:
    """Contrast at the scale of eyes and lips, relative to the face's whole contrast.

    It is measured at 28 pixels, so that it does not depend on face size or sensor noise.
    """
    gray = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype("float32")
    thumbnail = cv2.resize(gray, (28, 28), interpolation=cv2.INTER_AREA)
    edges = cv2.Laplacian(thumbnail, cv2.CV_32F)[7:25, 6:22]
    return float(edges.std() / (thumbnail[7:25, 6:22].std() + 2))
