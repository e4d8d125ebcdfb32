"""OpenCV's detector and recognizer, as a class and as a plain FastAPI application."""

import os
import threading

import cv2
import numpy as np
from fastapi import FastAPI, UploadFile

from kithface.vision.detect import MIN_SCORE
from tests.support.shared_data import DETECTOR_FILE, ENCODER_FILE

COSINE_THRESHOLD = 0.363
"""For SFace, from OpenCV's documentation."""


class OpenCvBaseline:
    def __init__(self):
        cv2.setNumThreads(1)
        self._detector = cv2.FaceDetectorYN.create(DETECTOR_FILE, "", (32, 32), MIN_SCORE)
        self._recognizer = cv2.FaceRecognizerSF.create(ENCODER_FILE, "")
        self.enrolled = {}

    def extract_faces(self, bgr):
        """Yields each face's detection score, aligned crop and normalized embedding."""
        self._detector.setInputSize(bgr.shape[1::-1])
        _, rows = self._detector.detect(bgr)
        for row in () if rows is None else rows:
            crop = self._recognizer.alignCrop(bgr, row)
            embedding = self._recognizer.feature(crop)[0]
            yield row[-1], crop, embedding / np.linalg.norm(embedding)

    def find_match(self, embedding):
        scores = np.stack(list(self.enrolled.values())) @ embedding
        return list(self.enrolled)[scores.argmax()] if scores.max() >= COSINE_THRESHOLD else None


def decode_bgr(photo):
    return cv2.imdecode(np.frombuffer(photo, np.uint8), cv2.IMREAD_COLOR)


def create_app():
    """Each uvicorn worker has one model, and the lock serializes its use."""
    app, baseline, lock = FastAPI(), OpenCvBaseline(), threading.Lock()
    baseline.enrolled = dict(np.load(os.environ["TEMPLATES_FILE"]))

    @app.post("/identify")
    def identify(file: UploadFile):
        with lock:
            faces = list(baseline.extract_faces(decode_bgr(file.file.read())))
        return {"results": [{"name": baseline.find_match(embedding)} for *_, embedding in faces]}

    return app
