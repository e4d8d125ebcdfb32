"""Sends each tracklet to the matcher: soon after it starts, when it changes, and when it ends."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from kithface.common.timestamps import get_utc_now
from kithface.store.cameras import Camera
from kithface.video.tracking.tracklet import INITIAL_SAMPLE_COUNT, Tracklet
from serving.matcher.endpoint import MatcherEndpoint
from serving.messages import FaceObservation, ObservationUpdate
from serving.rpc import DeploymentClient

_MAX_FIRST_UPDATE_DELAY_SECONDS = 0.9
_MAX_FINISHED_TRACKLETS = 1000


@dataclass(frozen=True, kw_only=True)
class TrackletDecision:
    person_id: str | None
    is_first: bool
    """Whether the tracklet had no earlier decision."""
    is_final: bool
    latency_seconds: float
    """Since the tracklet's start."""


@dataclass
class _PublishState:
    published_revision: int = 0
    was_confirmed: bool = False
    has_decision: bool = False
    person_id: str | None = None
    has_identity_conflict: bool = False
    """A simultaneous tracklet matched the same person, so one of the two matches is false."""


class TrackletPublisher:
    """Call `publish_provisional` and then `publish_final`. After a failure, call both again."""

    def __init__(self, camera: Camera, matcher: DeploymentClient[MatcherEndpoint]) -> None:
        self._camera, self._matcher = camera, matcher
        self._states: dict[Tracklet, _PublishState] = {}
        self.finished_tracklets: list[Tracklet] = []
        """Those that have ended and still need their final decision."""

    def enqueue_finished(self, tracklets: Sequence[Tracklet]) -> None:
        self.finished_tracklets = [*self.finished_tracklets, *tracklets][-_MAX_FINISHED_TRACKLETS:]

    def publish_provisional(
        self, active_tracklets: Sequence[Tracklet], model_version: int
    ) -> list[TrackletDecision]:
        """Publishes the tracklets that have changed.

        That includes finished ones, so that an identity conflict is detected before their final
        decision can update the gallery.
        """
        self._states = {
            tracklet: self._states.get(tracklet) or _PublishState()
            for tracklet in (*active_tracklets, *self.finished_tracklets)
        }
        due_tracklets = [tracklet for tracklet in self._states if self._is_due(tracklet)]
        return self._publish(due_tracklets, model_version, is_final=False)

    def publish_final(self, model_version: int) -> list[TrackletDecision]:
        decisions = self._publish(self.finished_tracklets, model_version, is_final=True)
        self.finished_tracklets = []
        return decisions

    def _is_due(self, tracklet: Tracklet) -> bool:
        state = self._states[tracklet]
        has_changed = (
            tracklet.revision != state.published_revision
            or tracklet.is_confirmed != state.was_confirmed
        )
        return has_changed and (
            len(tracklet.samples) >= INITIAL_SAMPLE_COUNT
            or time.monotonic() - tracklet.start_time >= _MAX_FIRST_UPDATE_DELAY_SECONDS
            or tracklet in self.finished_tracklets
        )

    def _publish(
        self, tracklets: Sequence[Tracklet], model_version: int, *, is_final: bool
    ) -> list[TrackletDecision]:
        if not tracklets:
            return []
        updates = [self._create_update(tracklet, is_final) for tracklet in tracklets]
        person_id_by_tracklet_id = self._matcher.call_blocking(
            MatcherEndpoint.identify_tracklets, self._camera.name, updates, model_version
        )
        decisions = []
        for tracklet in tracklets:
            state = self._states[tracklet]
            state.published_revision, state.was_confirmed = tracklet.revision, tracklet.is_confirmed
            if tracklet.id not in person_id_by_tracklet_id:  # It is tentative and has no match.
                continue
            decision = TrackletDecision(
                person_id=person_id_by_tracklet_id[tracklet.id],
                is_first=not state.has_decision,
                is_final=is_final,
                latency_seconds=time.monotonic() - tracklet.start_time,
            )
            decisions.append(decision)
            state.has_decision, state.person_id = True, decision.person_id
            self._flag_identity_conflicts(tracklet)
        return decisions

    def _flag_identity_conflicts(self, tracklet: Tracklet) -> None:
        state = self._states[tracklet]
        if state.person_id is None:
            return
        for other_tracklet, other_state in self._states.items():
            if (
                other_tracklet is not tracklet
                and other_state.person_id == state.person_id
                and other_tracklet.overlaps_in_time(tracklet)
            ):
                state.has_identity_conflict = other_state.has_identity_conflict = True

    def _create_update(self, tracklet: Tracklet, is_final: bool) -> ObservationUpdate:
        state = self._states[tracklet]
        is_update_eligible = (
            is_final
            and self._camera.learn
            and tracklet.has_good_quality
            and not state.has_identity_conflict
        )
        liveness_inputs = tracklet.liveness_inputs
        observation = FaceObservation(
            box=tracklet.box,
            embeddings=tracklet.embeddings,
            crops=tracklet.encode_crops() if is_update_eligible else [],
            is_update_eligible=is_update_eligible,
            is_tentative=not (tracklet.is_confirmed or state.has_decision),
            review_face=tracklet.encode_best_face() if is_final and state.person_id else None,
            liveness_inputs=(
                liveness_inputs if is_final else liveness_inputs[-INITIAL_SAMPLE_COUNT:]
            ),
        )
        return ObservationUpdate(
            id=tracklet.id,
            observation=observation,
            first_seen=_to_utc_time(tracklet.start_time),
            last_seen=_to_utc_time(tracklet.end_time),
            final=is_final,
        )


def _to_utc_time(monotonic_time: float) -> datetime:
    return get_utc_now() - timedelta(seconds=time.monotonic() - monotonic_time)
