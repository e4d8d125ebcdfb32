"""The actor that serializes the writes to a person. It is stateless, so its death loses nothing."""

from collections.abc import Collection, Sequence

from kithface import gallery
from kithface.common.arrays import Embeddings
from kithface.errors import NotFoundError
from kithface.gallery import Context, Ensemble
from kithface.store.database import connect
from kithface.store.people import EnrollmentMetadata, Person, PersonRepository
from kithface.workspace import Workspace


class IdentityWriterActor:
    """Each method is idempotent, and returns after the commit.

    It raises ModelChangedError if `epoch`, for which its arguments were computed, has ended.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._people = PersonRepository(connect(workspace))

    def enroll(
        self,
        person_id: str,
        epoch: int,
        frames: Embeddings,
        faces: Sequence[bytes],
        context: Context,
        metadata: EnrollmentMetadata,
    ) -> None:
        person = self._people.get(person_id)
        ensemble = gallery.enroll(person.ensemble, frames, context)
        self._people.enroll(person, ensemble, epoch, faces, metadata)

    def learn(
        self,
        person_id: str,
        epoch: int,
        frames: Embeddings,
        faces: Sequence[bytes],
        context: Context,
        decision_id: str,
    ) -> bool:
        person, before = self._load_ensemble(person_id)
        after = gallery.learn(before, frames, decision_id, context)
        if after is not before and not self._people.save(person, after, epoch, faces, decision_id):
            return False
        return decision_id in after.decisions

    def remove_updates(self, person_id: str, epoch: int, decision_ids: Collection[str]) -> bool:
        person, before = self._load_ensemble(person_id)
        after = gallery.heal(before, decision_ids)
        if after is not before:
            self._people.save(person, after, epoch)
        return after is not before

    def refit(self, person_id: str, epoch: int, context: Context) -> None:
        person, before = self._load_ensemble(person_id)
        self._people.save(person, gallery.refit(before, context), epoch)

    def forget(self, person_id: str, by: str) -> None:
        self._people.forget(person_id, by)

    def _load_ensemble(self, person_id: str) -> tuple[Person, Ensemble]:
        person = self._people.get(person_id)
        if person.ensemble is None:
            raise NotFoundError(f"No person with the id {person_id!r} is enrolled.")
        return person, person.ensemble
