"""Reads what is stored about one enrolled person."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple, TypedDict, cast

from sqlalchemy import Connection, Engine, select

from kithface import schema
from kithface.errors import NotFoundError
from kithface.store.database import read_transaction
from kithface.store.people import Person
from kithface.store.tables import crops, decisions, enrolments, matches


class PersonDecision(TypedDict):
    id: str
    first_seen: datetime
    last_seen: datetime
    camera: str | None
    score: float
    threshold: float
    model: int
    review: schema.Review | None


class StoredFace(NamedTuple):
    table_name: str
    key: int | str
    decision_id: str | None
    """None for an enrolled face."""
    image: bytes


def read_profile(engine: Engine, person: Person) -> schema.Profile:
    """Faces are listed by the numbers that `get_crop` takes."""
    update_ids = person.ensemble.decisions if person.ensemble else ()
    crop_query = select(*crops.c["decision", "id"]).where(crops.c.person == person.id)
    enrollment_query = select(enrolments).where(enrolments.c.person == person.id)
    update_query = select(decisions).where(decisions.c.id.in_(update_ids))
    crop_numbers = defaultdict(list)
    with read_transaction(engine) as connection:
        for decision_id, number in connection.execute(crop_query.order_by(crops.c.id)):
            crop_numbers[decision_id].append(number)
        enrollments = connection.execute(enrollment_query.order_by(enrolments.c.at)).mappings()
        enrollment_records = [schema.EnrolmentRecord(**row) for row in enrollments]
        updates = connection.execute(update_query.order_by(decisions.c.first_seen)).mappings()
        return schema.Profile(
            id=person.id,
            name=person.name,
            expires=person.expires,
            enrolments=enrollment_records,
            faces=crop_numbers[None],
            learned=[schema.Lesson(**row, faces=crop_numbers[row["id"]]) for row in updates],
        )


def get_crop(engine: Engine, person_id: str, crop_number: int) -> bytes:
    query = select(crops.c.image).where(crops.c.person == person_id, crops.c.id == crop_number)
    with engine.connect() as connection:
        if image := connection.scalar(query):
            return bytes(image)
    raise NotFoundError(f"Person {person_id!r} has no face with the number {crop_number}.")


def read_unrejected_decisions(connection: Connection, person_id: str) -> list[PersonDecision]:
    query = (
        select(*(decisions.c[name] for name in PersonDecision.__annotations__))
        .where(decisions.c.person == person_id, decisions.c.review.is_distinct_from("rejected"))
        .order_by(decisions.c.first_seen)
    )
    return [cast(PersonDecision, dict(row)) for row in connection.execute(query).mappings()]


def read_faces(connection: Connection, person_id: str) -> list[StoredFace]:
    """The ensemble's crops, and the faces of recent matches."""
    return [
        StoredFace(table.name, *row)
        for table, key in ((crops, crops.c.id), (matches, matches.c.decision))
        for row in connection.execute(
            select(key.label("key"), *table.c["decision", "image"]).where(
                table.c.person == person_id
            )
        )
    ]
