"""Identifies the faces in a file or a camera's tracklets, and records each decision."""

import asyncio
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from sqlalchemy import Engine

from kithface import schema
from kithface.common.names import normalize_name
from kithface.common.timestamps import get_utc_now
from kithface.config import Config
from kithface.gallery import Decision
from kithface.operations.gallery_cache import GalleryCache
from kithface.store.cameras import CameraRepository
from kithface.store.decisions import DecisionWrite, record_decisions
from serving.encoder.client import EncoderClient
from serving.matcher.gallery_writes import GalleryWriteService
from serving.matcher.liveness import LivenessChecker
from serving.matcher.model_retry import retry_on_model_change
from serving.messages import ObservationUpdate


@dataclass(frozen=True, kw_only=True)
class _Match:
    """A decision, with the state of the gallery in which it was made."""

    update: ObservationUpdate
    decision: Decision
    name: str | None
    member_ids: str | None
    gallery_version: int
    background_version: int
    liveness: float | None = None

    @property
    def is_live(self) -> bool | None:
        return None if self.liveness is None else self.liveness > schema.LIVE_SCORE


class IdentificationService:
    """Runs on the replica's event loop, the only thread that uses `cache`."""

    def __init__(
        self,
        engine: Engine,
        config: Config,
        cache: GalleryCache,
        encoder: EncoderClient,
        gallery_writes: GalleryWriteService,
    ) -> None:
        self._engine, self._config, self._cache = engine, config, cache
        self._encoder, self._gallery_writes = encoder, gallery_writes
        self._liveness, self._cameras = LivenessChecker(engine), CameraRepository(engine)
        self._record_pool = ThreadPoolExecutor(1)  # two writers would poll for the database's lock
        self._update_tasks: set[asyncio.Task[bool]] = set()

    @retry_on_model_change
    async def identify_file(
        self, content: bytes, *, aligned: bool, camera_name: str | None, learn: bool
    ) -> list[schema.Result]:
        """The path of a photo or a clip: extract, match, check liveness, record, update."""
        model = self._cache.get_serving_model()
        observations = await self._encoder.extract_all_faces(model, content, aligned)
        now = get_utc_now()
        updates = [
            ObservationUpdate(
                id=uuid.uuid4().hex, observation=face, first_seen=now, last_seen=now, final=True
            )
            for face in observations
        ]
        matches = self._match(updates, model.version, camera_name)
        matches = await self._check_liveness(matches, camera_name)
        await self._record(matches, model.version, camera_name, bool(learn or camera_name))
        results = []
        for match in matches:
            has_learned = (
                learn
                and not _has_identity_conflict(match, matches)
                and await self._gallery_writes.apply_self_update(
                    match.update, match.decision, model.version
                )
            )
            results.append(_create_result(match, model.version, has_learned))
        return results

    async def identify_tracklets(
        self, camera_name: str, updates: Sequence[ObservationUpdate], model_version: int
    ) -> dict[str, str | None]:
        """Returns person ids by update id. Ensembles are updated later, so no camera waits."""
        matches = self._match(updates, model_version, camera_name)
        matches = await self._check_liveness(matches, camera_name)
        await self._record(matches, model_version, camera_name, is_traffic=True)
        for match in matches:
            if match.update.observation.is_update_eligible:
                task = asyncio.create_task(
                    self._gallery_writes.apply_self_update(
                        match.update, match.decision, model_version
                    )
                )
                self._update_tasks.add(task)
                task.add_done_callback(self._update_tasks.discard)
        return {match.update.id: match.decision.key for match in matches}

    def _match(
        self, updates: Sequence[ObservationUpdate], model_version: int, camera_name: str | None
    ) -> list[_Match]:
        """Synchronous, so that all it reads is of one gallery version."""
        cache, camera_key = self._cache, normalize_name(camera_name) if camera_name else None
        matcher = cache.get_synced_matcher(model_version)
        cache.load_runner_ups(camera_key)
        background_version = cache.get_background_version(camera_key)
        decisions = (
            matcher.decide(update.observation.embeddings, camera_key) for update in updates
        )
        return [
            _Match(
                update=update,
                decision=decision,
                name=cache.names[decision.key] if decision.key else None,
                member_ids=cache.member_ids[decision.key] if decision.key else None,
                gallery_version=cache.gallery_version,
                background_version=background_version,
            )
            for update, decision in zip(updates, decisions, strict=True)
            if decision.key or not update.observation.is_tentative
        ]

    async def _check_liveness(self, matches: list[_Match], camera_name: str | None) -> list[_Match]:
        if not any(match.decision.key for match in matches):
            return matches
        requires_live = bool(
            camera_name and self._cameras.requires_live(normalize_name(camera_name))
        )
        scores = await self._liveness.score_all(
            [m.update.observation.liveness_inputs if m.decision.key else () for m in matches]
        )
        return [
            _apply_liveness(replace(match, liveness=score), requires_live)
            for match, score in zip(matches, scores, strict=True)
        ]

    async def _record(
        self, matches: list[_Match], model_version: int, camera_name: str | None, is_traffic: bool
    ) -> None:
        """Only with `is_traffic` do the runner-up scores count towards later thresholds."""
        writes = [
            DecisionWrite(
                id=match.update.id,
                decision=match.decision if is_traffic else replace(match.decision, runner_up=None),
                first_seen=match.update.first_seen,
                last_seen=match.update.last_seen,
                final=match.update.final,
                gallery_version=match.gallery_version,
                member_ids=match.member_ids,
                face=match.update.observation.review_face if self._config.match_face_days else None,
                background_version=match.background_version,
                liveness=match.liveness,
            )
            for match in matches
        ]
        await asyncio.get_running_loop().run_in_executor(
            self._record_pool, record_decisions, self._engine, writes, model_version, camera_name
        )


def _apply_liveness(match: _Match, requires_live: bool) -> _Match:
    """Under `requires_live` an unchecked face is unknown too, or a small print would pass."""
    decision = replace(match.decision, learnable=False, runner_up=None)
    if requires_live and not match.is_live:
        return replace(match, decision=replace(decision, key=None), name=None, member_ids=None)
    return replace(match, decision=decision) if match.is_live is False else match


def _has_identity_conflict(match: _Match, matches: Sequence[_Match]) -> bool:
    """Two faces at the same time are two people, so a name that they share is unreliable."""
    return any(
        other is not match
        and other.decision.key == match.decision.key
        and other.update.observation.overlaps(match.update.observation)
        for other in matches
    )


def _create_result(match: _Match, model_version: int, has_learned: bool) -> schema.Result:
    return schema.Result(
        id=match.update.id,
        name=match.name,
        person=match.decision.key,
        score=match.decision.score,
        threshold=match.decision.threshold,
        calibrated=match.decision.calibrated,
        model=model_version,
        liveness=match.liveness,
        live=match.is_live,
        box=match.update.observation.box,
        path=list(match.update.observation.path),
        learned=has_learned,
    )
