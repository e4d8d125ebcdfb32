"""Changes to the gallery. Each is validated here, and written by the person's writer actor."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import chain

import numpy as np
from sqlalchemy import Engine

from kithface import schema
from kithface.common.names import validate_name
from kithface.common.timestamps import format_utc, get_utc_now
from kithface.errors import ConflictError, KithfaceError, ModelChangedError, NotFoundError
from kithface.gallery import Decision
from kithface.operations.footage_retention import expire_footage
from kithface.operations.gallery_cache import GalleryCache
from kithface.store.database import purge_deleted_rows
from kithface.store.decision_queries import get_camera_keys
from kithface.store.decisions import expire_decisions, record_review, record_undo
from kithface.store.people import EnrollmentMetadata, Person, PersonRepository
from kithface.workspace import Workspace
from serving.actors.handle import ActorClient
from serving.actors.identity_writer import IdentityWriterActor
from serving.encoder.client import EncoderClient, UploadedFile
from serving.matcher.model_retry import retry_on_model_change
from serving.messages import FaceObservation, ObservationUpdate

_BY_EXPIRY = "its expiry"


class GalleryWriteService:
    """Runs on the replica's event loop, the only thread that uses `cache`."""

    def __init__(
        self,
        workspace: Workspace,
        engine: Engine,
        cache: GalleryCache,
        encoder: EncoderClient,
        writers: Sequence[ActorClient[IdentityWriterActor]],
    ) -> None:
        self._workspace, self._config, self._engine = workspace, workspace.config, engine
        self._cache, self._encoder, self._writers = cache, encoder, writers
        self._people, self._enrollment_lock = PersonRepository(engine), asyncio.Lock()

    @retry_on_model_change
    async def enroll(
        self,
        name: str,
        files: Sequence[UploadedFile],
        metadata: EnrollmentMetadata,
        *,
        aligned: bool,
        allow_duplicate: bool,
        allow_mismatch: bool,
    ) -> schema.Enrolment:
        name, cache, model = validate_name(name), self._cache, self._cache.get_serving_model()
        if metadata.expires and metadata.expires <= get_utc_now():
            raise KithfaceError(f"The expiry {format_utc(metadata.expires)} has passed already.")
        observations = await self._encoder.extract_primary_faces(model, files, aligned)
        frames = np.concatenate([observation.embeddings for observation in observations])
        crops = [crop for observation in observations for crop in observation.crops]
        async with self._enrollment_lock:  # or two names for one face could both pass the check
            existing = self._people.find_by_name(name)
            duplicate_id = cache.get_synced_matcher(model.version).duplicate(frames)
            if duplicate_id and not allow_duplicate and duplicate_id != (existing and existing.id):
                raise ConflictError(
                    f"This is almost certainly {cache.names[duplicate_id]!r}, who is enrolled. "
                    "If it is someone else, enrol again with the allow-duplicate option."
                )
            if existing and existing.has_expired:
                await self._erase_person(existing, _BY_EXPIRY)
            elif existing and not allow_mismatch:
                self._check_same_person(existing, observations, model.version)
            person = await asyncio.to_thread(self._people.reserve, name)
            context = cache.get_synced_matcher(model.version).context(person.id)
            await self._get_writer(person).call(
                IdentityWriterActor.enroll, person.id, cache.epoch, frames, crops, context, metadata
            )
            await self._refit_stale_ensembles()
        return schema.Enrolment(id=person.id, name=person.name, photos=len(crops))

    async def forget(self, name: str, by: str) -> schema.Listed:
        person = self._people.get_by_name(name)
        await self._erase_person(person, by)
        await asyncio.to_thread(self._workspace.remove_abandoned_scratch)
        await self._refit_stale_ensembles()
        return schema.Listed(id=person.id, name=person.name)

    async def review(self, decision_id: str, verdict: schema.Verdict, by: str) -> schema.Reviewed:
        person_id, state = await asyncio.to_thread(
            record_review, self._engine, decision_id, verdict, by, self._config.reviewers
        )
        was_undone = False
        if state == "rejected":
            was_undone = await self._remove_updates(person_id, [decision_id])
            await asyncio.to_thread(purge_deleted_rows, self._engine)
        return schema.Reviewed(id=decision_id, verdict=state, undone=was_undone)

    async def undo(self, person_id: str, decision_id: str, by: str) -> schema.Dropped:
        if not await self._remove_updates(person_id, [decision_id]):
            raise NotFoundError(f"Person {person_id!r} has no update from {decision_id!r}.")
        await asyncio.to_thread(record_undo, self._engine, decision_id, by)
        return schema.Dropped(dropped=[decision_id])

    @retry_on_model_change
    async def heal(self) -> schema.Dropped:
        model, removed_ids = self._cache.get_serving_model(), list[str]()
        for person in self._people.iter_enrolled():
            await asyncio.sleep(0)  # lets queries run between two people
            if not (person.ensemble and person.ensemble.learned):
                continue
            matcher = self._cache.get_synced_matcher(model.version)
            if person.id not in matcher:
                continue
            camera_keys = get_camera_keys(self._engine, person.ensemble.decisions)
            for camera_key in set(camera_keys.values()):
                self._cache.load_runner_ups(camera_key)
            unmatched_ids = matcher.review(person.id, person.ensemble, camera_keys)
            if unmatched_ids and await self._remove_updates(person.id, unmatched_ids):
                removed_ids += sorted(unmatched_ids)
        return schema.Dropped(dropped=removed_ids)

    async def expire(self) -> schema.Dropped:
        for person in self._people.list_expired():
            await self._erase_person(person, _BY_EXPIRY)
        await self._refit_stale_ensembles()
        decision_cutoff = get_utc_now() - timedelta(days=self._config.retention_days)
        face_cutoff = get_utc_now() - timedelta(days=self._config.match_face_days)
        update_ids_by_person = await asyncio.to_thread(
            expire_decisions, self._engine, decision_cutoff, face_cutoff
        )
        for person_id, update_ids in update_ids_by_person.items():
            await self._remove_updates(person_id, update_ids)
        await asyncio.to_thread(self._workspace.remove_abandoned_scratch)
        await asyncio.to_thread(expire_footage, self._workspace, self._engine)
        await asyncio.to_thread(purge_deleted_rows, self._engine)
        return schema.Dropped(dropped=sorted(chain(*update_ids_by_person.values())))

    async def apply_self_update(
        self, update: ObservationUpdate, decision: Decision, model_version: int
    ) -> bool:
        """Returns whether the matched person's ensemble has gained a member."""
        observation = update.observation
        if not (decision.key and decision.learnable and observation.is_update_eligible):
            return False
        try:
            person = self._people.get(decision.key)
            context = self._cache.get_synced_matcher(model_version).context(person.id)
            return await self._get_writer(person).call(
                IdentityWriterActor.learn,
                person.id,
                self._cache.epoch,
                observation.embeddings,
                observation.crops,
                context,
                update.id,
            )
        except KithfaceError:
            return False  # the person was forgotten or the model changed; the decision is valid

    def _get_writer(self, person: Person) -> ActorClient[IdentityWriterActor]:
        """Each person has exactly one. With more people than actors, an actor has several."""
        return self._writers[person.number % len(self._writers)]

    def _check_same_person(
        self, person: Person, observations: Sequence[FaceObservation], model_version: int
    ) -> None:
        matcher = self._cache.get_synced_matcher(model_version)
        if person.ensemble is None or person.id not in matcher:
            return  # an unfinished enrollment
        sequences = [observation.embeddings for observation in observations]
        if mismatches := matcher.find_mismatches(person.id, person.ensemble, sequences):
            raise ConflictError(
                f"The face in {len(mismatches)} of {len(sequences)} file(s) does not match the "
                f"person enrolled as {person.name!r}, so nothing was added. If this is someone "
                "else, use a different name. If it is them, enrol again with the allow-mismatch "
                "option."
            )

    async def _erase_person(self, person: Person, by: str) -> None:
        await self._get_writer(person).call(IdentityWriterActor.forget, person.id, by)

    @retry_on_model_change
    async def _remove_updates(self, person_id: str, decision_ids: Collection[str]) -> bool:
        self._cache.get_synced_matcher()
        with suppress(NotFoundError):  # the person has been forgotten
            return await self._get_writer(self._people.get(person_id)).call(
                IdentityWriterActor.remove_updates, person_id, self._cache.epoch, decision_ids
            )
        return False

    async def _refit_stale_ensembles(self) -> None:
        for person_id in self._cache.get_synced_matcher().stale():
            with suppress(NotFoundError, ModelChangedError):  # a rebuild refits everyone
                context = self._cache.get_synced_matcher().context(person_id)
                await self._get_writer(self._people.get(person_id)).call(
                    IdentityWriterActor.refit, person_id, self._cache.epoch, context
                )
