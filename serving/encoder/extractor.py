"""Decodes a photo or a clip, and detects, aligns and embeds its faces."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from kithface.encoders.inference import Embedder
from kithface.errors import KithfaceError
from kithface.store.serving_model import ServingModel
from kithface.video.clips import ClipTracklets, extract_tracklets, select_primary_tracklet
from kithface.video.tracking.tracklet import Tracklet
from kithface.video.tracking.tracklet_builder import (
    NO_TIMEOUT,
    TRACKLET_TIMEOUT_SECONDS,
    TrackletBuilder,
)
from kithface.vision.align import align_face
from kithface.vision.crops import Image, encode_face, validate_aligned_crop
from kithface.vision.decode import decode_photo, is_photo
from kithface.vision.detect import Detector, FaceDetection
from kithface.vision.liveness import crop_context
from kithface.vision.orientation import detect_at_any_angle
from kithface.vision.primary_face import extract_primary_face
from kithface.vision.quality import passes_quality_check
from kithface.workspace import Workspace
from serving.messages import FaceObservation, RejectedFile

MAX_FACES_PER_PHOTO = 500

_load_detector = lru_cache(1)(Detector)


class FaceExtractor:
    """Thread-safe. A detector that is set while it runs is used from the next call on."""

    def __init__(self, workspace: Workspace, model: ServingModel, thread_count: int) -> None:
        self._workspace, self._impostors = workspace, model.impostors
        self.embedder = Embedder.for_best_device(
            model.load_encoder(workspace.storage), thread_count
        )

    def extract_all_faces(self, content: bytes, aligned: bool) -> list[FaceObservation]:
        if _is_clip(content, aligned):
            tracklets = self._track_faces(content, TRACKLET_TIMEOUT_SECONDS).tracklets
            return [_observe_tracklet(tracklet) for tracklet in tracklets]
        image = decode_photo(content)
        if aligned:
            return self._observe_crops([(None, validate_aligned_crop(image))])
        faces = detect_at_any_angle(self._get_detector(), image, MAX_FACES_PER_PHOTO)
        observations = self._observe_crops([(face, align_face(image, face)) for face in faces])
        contexts = (crop_context(image, face) for face in faces)
        return [
            observation if context is None else replace(observation, liveness_inputs=[context])
            for observation, context in zip(observations, contexts, strict=True)
        ]

    def extract_primary_faces(
        self, contents: Sequence[bytes], aligned: bool
    ) -> list[FaceObservation] | RejectedFile:
        """One for each file, or the first file that is unusable."""
        photo_crops: list[tuple[FaceDetection | None, Image]] = []
        clip_observations = []
        for index, content in enumerate(contents):
            try:
                if _is_clip(content, aligned):
                    tracklet = select_primary_tracklet(self._track_faces(content, NO_TIMEOUT))
                    clip_observations.append(_observe_tracklet(tracklet))
                elif aligned:
                    photo_crops.append((None, validate_aligned_crop(decode_photo(content))))
                else:
                    photo_crops.append(extract_primary_face(self._get_detector(), content))
            except KithfaceError as error:
                return RejectedFile(index, error)
        return self._observe_crops(photo_crops) + clip_observations

    def _get_detector(self) -> Detector:
        return _load_detector(self._workspace.read_detector())

    def _track_faces(self, content: bytes, timeout_seconds: float) -> ClipTracklets:
        builder = TrackletBuilder(
            self._get_detector(), self.embedder.embed, self._impostors, timeout_seconds
        )
        return extract_tracklets(io.BytesIO(content), builder)

    def _observe_crops(
        self, crops: Sequence[tuple[FaceDetection | None, Image]]
    ) -> list[FaceObservation]:
        if not crops:
            return []
        sequences = self.embedder.embed([crop for _, crop in crops])[:, None]
        jpegs = (encode_face(crop) for _, crop in crops)
        return [
            FaceObservation(
                box=face.box if face else None,
                embeddings=embeddings,
                crops=[jpeg],
                is_update_eligible=passes_quality_check(crop, face),
                review_face=jpeg,
            )
            for (face, crop), embeddings, jpeg in zip(crops, sequences, jpegs, strict=True)
        ]


def _is_clip(content: bytes, aligned: bool) -> bool:
    return not (aligned or is_photo(io.BytesIO(content)))


def _observe_tracklet(tracklet: Tracklet) -> FaceObservation:
    _, middle_box = tracklet.path[len(tracklet.path) // 2]
    return FaceObservation(
        box=middle_box,
        embeddings=tracklet.embeddings,
        crops=tracklet.encode_crops() if tracklet.has_good_quality else [],
        is_update_eligible=tracklet.has_good_quality,
        path=tracklet.path,
        is_tentative=not tracklet.is_confirmed,
        review_face=tracklet.encode_best_face(),
        liveness_inputs=tracklet.liveness_inputs,
    )
