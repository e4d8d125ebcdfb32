"""Enrolled people. These rows are authoritative: writer actors change them, matchers cache them."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Engine, Row, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from kithface.common.names import normalize_name
from kithface.common.timestamps import format_utc, get_utc_now
from kithface.errors import ConflictError, NotFoundError
from kithface.gallery import Ensemble, undo
from kithface.store import audit_log
from kithface.store.database import purge_deleted_rows, write_transaction
from kithface.store.gallery_state import increment_gallery_version
from kithface.store.tables import crops, decisions, enrolments, matches, people

_PAGE_SIZE = 1000
_RESERVATION_PERIOD = timedelta(hours=1)
"""How long an unfinished enrollment keeps its name reserved."""


@dataclass(frozen=True)
class EnrollmentMetadata:
    by: str
    basis: str | None = None
    expires: datetime | None = None
    """None leaves an earlier enrolment's expiry as it is."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The idempotency key."""


@dataclass(frozen=True)
class Person:
    id: str
    """Opaque. Logs and actors know people by this alone."""
    number: int
    name: str
    revision: int
    ensemble: Ensemble | None
    """None until their first enrolment is stored."""
    expires: datetime | None

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= get_utc_now()


class PackedPerson(NamedTuple):
    id: str
    revision: int
    name: str
    member_ids: str
    """The ids of the decisions behind the learned members, separated by spaces."""
    expires: datetime | None
    packed: bytes | None
    """None for a person who was forgotten, whose other fields are then null too."""


class PersonRepository:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def get(self, person_id: str) -> Person:
        if person := self._find(people.c.id == person_id):
            return person
        raise NotFoundError(f"No person with the id {person_id!r} is enrolled.")

    def find_by_name(self, name: str) -> Person | None:
        return self._find(people.c.name_key == normalize_name(name))

    def get_by_name(self, name: str) -> Person:
        if person := self.find_by_name(name):
            return person
        raise NotFoundError(f"Nobody named {name!r} is enrolled.")

    def reserve(self, name: str) -> Person:
        """Returns the person of this name, and first inserts a row if there is none."""
        while not (person := self.find_by_name(name)):
            row = {"id": uuid.uuid4().hex, "name": name, "name_key": normalize_name(name)}
            state = {"revision": 0, "changed": 0, "expires_at": get_utc_now() + _RESERVATION_PERIOD}
            # Another replica may have inserted the name concurrently.
            with suppress(IntegrityError), self._engine.begin() as connection:
                connection.execute(insert(people).values(**row, **state))
        return person

    def iter_enrolled(self) -> Iterator[Person]:
        query = select(people).where(people.c.ensemble.is_not(None)).order_by(people.c.number)
        last_number = 0
        while True:
            page_query = query.where(people.c.number > last_number).limit(_PAGE_SIZE)
            with self._engine.connect() as connection:
                rows = connection.execute(page_query).all()
            if not rows:
                return
            yield from map(_parse_person, rows)
            last_number = rows[-1].number

    def list_expired(self) -> list[Person]:
        with self._engine.connect() as connection:
            rows = connection.execute(select(people).where(people.c.expires_at <= get_utc_now()))
            return list(map(_parse_person, rows))

    def enroll(
        self,
        person: Person,
        ensemble: Ensemble,
        epoch: int,
        faces: Sequence[bytes],
        metadata: EnrollmentMetadata,
    ) -> None:
        """Atomic, and idempotent for one `metadata.id`."""
        with write_transaction(self._engine) as connection:
            if connection.scalar(select(enrolments.c.id).where(enrolments.c.id == metadata.id)):
                return
            gallery_version = increment_gallery_version(connection, epoch)
            store_ensemble(connection, person.id, person.revision, ensemble, gallery_version)
            _insert_crops(connection, person.id, None, faces)
            expires = metadata.expires or (person.expires if person.ensemble else None)
            connection.execute(
                update(people).where(people.c.id == person.id).values(expires_at=expires)
            )
            details = {"by": metadata.by, "faces": len(faces)}
            connection.execute(
                insert(enrolments).values(
                    id=metadata.id,
                    person=person.id,
                    at=get_utc_now(),
                    basis=metadata.basis,
                    **details,
                )
            )
            expiry = expires and format_utc(expires)
            audit_log.append_entry(connection, "enrolment", person.id, expires=expiry, **details)

    def save(
        self,
        person: Person,
        ensemble: Ensemble,
        epoch: int,
        faces: Sequence[bytes] = (),
        decision_id: str | None = None,
    ) -> bool:
        """Atomically stores a changed ensemble, and the `faces` of the update from `decision_id`.

        Returns False, and stores nothing, if that decision was rejected or names another person.
        """
        query = select(*decisions.c["person", "review"]).where(decisions.c.id == decision_id)
        with self._engine.begin() as connection:
            gallery_version = increment_gallery_version(connection, epoch)
            decision = connection.execute(query).first()
            if decision and (decision.person != person.id or decision.review == "rejected"):
                return False
            _insert_crops(connection, person.id, decision_id, faces)
            store_ensemble(connection, person.id, person.revision, ensemble, gallery_version)
        return True

    def forget(self, person_id: str, by: str) -> None:
        """Idempotent."""
        with write_transaction(self._engine) as connection:
            if erase_person(connection, person_id):
                audit_log.append_entry(connection, "erasure", person_id, by=by)
        purge_deleted_rows(self._engine)

    def _find(self, condition: ColumnElement[bool]) -> Person | None:
        query = select(people).where(condition, people.c.name.is_not(None))
        with self._engine.connect() as connection:
            row = connection.execute(query).first()
        return None if row is None else _parse_person(row)


def iter_changed_people(connection: Connection, after_version: int) -> Iterator[PackedPerson]:
    """Those whose row was written after the gallery had `after_version`."""
    columns = people.c["id", "revision", "name", "members", "expires_at", "packed"]
    for row in connection.execute(select(*columns).where(people.c.changed > after_version)):
        yield PackedPerson(*row)


def read_crops_by_decision(connection: Connection, person_id: str) -> dict[str | None, list[bytes]]:
    """The key of the enrolled crops is None."""
    query = select(*crops.c["decision", "image"]).where(crops.c.person == person_id)
    images = defaultdict(list)
    for decision_id, image in connection.execute(query.order_by(crops.c.id)):
        images[decision_id].append(image)
    return images


def erase_person(connection: Connection, person_id: str) -> bool:
    """Returns whether the person existed."""
    for table in (crops, enrolments, matches):
        connection.execute(delete(table).where(table.c.person == person_id))
    nulls = dict.fromkeys(("name", "name_key", "expires_at", "members", "packed", "ensemble"))
    state = {"revision": people.c.revision + 1, "changed": increment_gallery_version(connection)}
    statement = update(people).where(people.c.id == person_id, people.c.name.is_not(None))
    return bool(connection.execute(statement.values(**nulls, **state)).rowcount)


def delete_update(connection: Connection, decision_id: str) -> None:
    """For a stopped service. In a running one, the person's writer actor makes this change."""
    person_id = select(decisions.c.person).where(decisions.c.id == decision_id).scalar_subquery()
    for row in connection.execute(select(people).where(people.c.id == person_id)).all():
        if (ensemble := _parse_person(row).ensemble) and decision_id in ensemble.decisions:
            gallery_version = increment_gallery_version(connection)
            reverted = undo(ensemble, decision_id)
            store_ensemble(connection, row.id, row.revision, reverted, gallery_version)


def store_ensemble(
    connection: Connection,
    person_id: str,
    expected_revision: int,
    ensemble: Ensemble,
    gallery_version: int,
) -> None:
    """Also deletes the crops of the updates that `ensemble` no longer has."""
    result = connection.execute(
        update(people)
        .where(people.c.id == person_id, people.c.revision == expected_revision)
        .values(
            revision=expected_revision + 1,
            changed=gallery_version,
            members=" ".join(ensemble.decisions),
            ensemble=ensemble.to_bytes(),
            packed=ensemble.packed().to_bytes(),
        )
    )
    if result.rowcount != 1:
        raise ConflictError(
            f"Person {person_id} was modified concurrently (expected revision "
            f"{expected_revision}). Retry the request."
        )
    is_unused = crops.c.decision.is_not(None) & crops.c.decision.not_in(ensemble.decisions)
    connection.execute(delete(crops).where(crops.c.person == person_id, is_unused))


def _insert_crops(
    connection: Connection, person_id: str, decision_id: str | None, faces: Sequence[bytes]
) -> None:
    if rows := [{"person": person_id, "decision": decision_id, "image": face} for face in faces]:
        connection.execute(insert(crops), rows)


def _parse_person(row: Row[Any]) -> Person:
    ensemble = Ensemble.from_bytes(row.ensemble) if row.ensemble else None
    return Person(row.id, row.number, row.name, row.revision, ensemble, row.expires_at)
