"""Processes one camera in its own process, so that it cannot stall or crash another camera."""

import io
import logging
import threading
import time
from collections.abc import Sequence

import cv2

from kithface.common.arrays import Embeddings
from kithface.errors import KithfaceError, ModelChangedError
from kithface.store.cameras import Camera
from kithface.store.serving_model import ServingModel
from kithface.video.frame_sampler import SAMPLE_INTERVAL_SECONDS
from kithface.video.streams.frame_queue import FrameQueue
from kithface.video.streams.frames import PushedFrame
from kithface.video.streams.reader import StreamReader
from kithface.video.streams.source_url import PUSH_SOURCE
from kithface.video.tracking.face_tracker import FaceTracker
from kithface.video.tracking.tracklet_builder import TRACKLET_TIMEOUT_SECONDS
from kithface.vision.crops import Image
from kithface.vision.decode import is_photo
from kithface.vision.detect import Detector
from serving.cameras.health import HealthMonitor
from serving.cameras.publisher import TrackletPublisher
from serving.cameras.status import CameraHealth
from serving.encoder.worker import EncoderWorker
from serving.matcher.endpoint import MatcherEndpoint
from serving.rpc import DeploymentClient

_FRAME_TIMEOUT_SECONDS = 2 * SAMPLE_INTERVAL_SECONDS
_FAILURE_BACKOFF_SECONDS = 1


class CameraActor:
    """`run` occupies one of the actor's threads; the other public methods run concurrently."""

    def __init__(
        self,
        camera: Camera,
        detector_model: bytes,
        encoder: DeploymentClient[EncoderWorker],
        matcher: DeploymentClient[MatcherEndpoint],
    ) -> None:
        cv2.setNumThreads(1)
        self._camera, self._encoder, self._matcher = camera, encoder, matcher
        self._stop_event, self._push_lock = threading.Event(), threading.Lock()
        self._frame_queue = FrameQueue()
        is_pushed = camera.address == PUSH_SOURCE
        self._reader = None if is_pushed else StreamReader(camera.address, self._frame_queue)
        self._tracker = FaceTracker(Detector(detector_model), TRACKLET_TIMEOUT_SECONDS)
        self._publisher = TrackletPublisher(camera, matcher)
        self._health_monitor = HealthMonitor(self._frame_queue, self._reader)
        self._model: ServingModel | None = None

    def run(self) -> bool:
        """Processes frames until `stop` or the end of a recording. Returns True for the latter."""
        reader_thread = None
        if self._reader:
            reader_thread = threading.Thread(
                target=self._reader.run, args=[self._stop_event], daemon=True
            )
            reader_thread.start()
        while not self._stop_event.is_set():
            is_source_open = reader_thread is None or reader_thread.is_alive()
            try:
                if not self._process_next_frame() and not is_source_open:
                    break
            except KithfaceError as error:
                self._health_monitor.record_error(str(error))
            except Exception as error:  # For example, a replica is restarting.
                self._health_monitor.record_error(f"The service failed: {type(error).__name__}.")
                logging.exception("Camera %s failed to process a frame.", self._camera.id)
                self._stop_event.wait(_FAILURE_BACKOFF_SECONDS)
        self._publisher.enqueue_finished(self._tracker.pop_finished_tracklets())
        self._publish_tracklets()
        return self._reader is not None and self._reader.state == "ended"

    def stop(self) -> None:
        self._stop_event.set()

    def push_frame(self, content: bytes) -> None:
        if not is_photo(io.BytesIO(content)):
            raise KithfaceError("Send each frame as one binary message: a JPEG or another image.")
        with self._push_lock:  # The queue allows one producer at a time.
            arrival_time = time.monotonic()
            self._health_monitor.record_push(arrival_time)
            self._frame_queue.put_frame(PushedFrame(arrival_time, content))

    def get_health(self) -> CameraHealth:
        return self._health_monitor.get_health()

    def _process_next_frame(self) -> bool:
        """The path of one frame. Returns False if no frame was available."""
        tracker = self._tracker
        # Decode. The queue drops late frames, and returns one frame per sample interval.
        frame = self._frame_queue.get_next_frame(_FRAME_TIMEOUT_SECONDS)
        timestamp = frame.arrival_time if frame else time.monotonic()
        # Expire the tracklets of people who have left.
        self._publisher.enqueue_finished(tracker.pop_finished_tracklets(timestamp))
        try:
            if frame is None:
                return False
            model = self._model or self._switch_model()
            image = frame.to_image()
            # Detect faces where there is motion, and link them to tracks.
            faces = tracker.detect_faces(image, timestamp)
            detections = tracker.track_faces(faces)
            # Embed only the faces that add information, and assign them to tracklets.
            if candidates := tracker.select_candidates(image, detections, timestamp):
                embeddings = self._embed_crops([candidate.crop for candidate in candidates], model)
                tracker.associate_samples(candidates, embeddings, model.impostors, timestamp)
            tracker.extend_tracklets(detections, timestamp)
        finally:
            # Identify. Finished tracklets need a decision even if the frame is missing or invalid.
            self._publish_tracklets()
        self._health_monitor.record_processed_frame(frame.arrival_time)
        return True

    def _publish_tracklets(self) -> None:
        if self._model is None:  # No frame has been processed, so there are no tracklets.
            return
        try:
            self._request_decisions(self._model)
        except ModelChangedError:
            self._request_decisions(self._switch_model())

    def _request_decisions(self, model: ServingModel) -> None:
        publisher, monitor = self._publisher, self._health_monitor
        active_tracklets = self._tracker.active_tracklets
        monitor.record_decisions(publisher.publish_provisional(active_tracklets, model.version))
        monitor.record_decisions(publisher.publish_final(model.version))

    def _switch_model(self) -> ServingModel:
        """Fetches the serving model, and re-embeds the crops of every open tracklet with it."""
        model = self._matcher.call_blocking(MatcherEndpoint.get_serving_model)
        # No tracklet changes until every call has succeeded, so a failure cannot mix two models.
        new_embeddings = {
            tracklet: self._embed_crops([sample.crop for sample in tracklet.samples], model)
            for tracklet in (*self._tracker.active_tracklets, *self._publisher.finished_tracklets)
        }
        for tracklet, embeddings in new_embeddings.items():
            tracklet.replace_embeddings(embeddings)
        self._model = model
        return model

    def _embed_crops(self, crops: Sequence[Image], model: ServingModel) -> Embeddings:
        return self._encoder.call_blocking(EncoderWorker.embed, model, crops)
