"""Reads decisions."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import Engine, select, tuple_

from kithface.common.names import normalize_name
from kithface.common.threshold_sources import ThresholdSource
from kithface.common.timestamps import to_naive_utc
from kithface.errors import KithfaceError, NotFoundError
from kithface.schema import FIRST_CURSOR, LIVE_SCORE, Review, Stored
from kithface.store.tables import decisions, gallery, matches, people

_SELECT_WITH_NAME = select(
    decisions, people.c.name, (decisions.c.liveness > LIVE_SCORE).label("live")
).outerjoin(people, people.c.id == decisions.c.person)


@dataclass(frozen=True, kw_only=True)
class DecisionRecord:
    """A decision with the evidence behind it. The fields are named as the columns are."""

    id: str
    name: str | None
    person: str | None
    camera: str | None
    score: float
    threshold: float
    final: bool
    model: int
    review: Review | None
    threshold_source: ThresholdSource | None
    estimated_fpir: float | None
    liveness: float | None
    live: bool | None
    first_seen: datetime
    last_seen: datetime
    gallery: int
    members: list[str]
    """The word "enrolment", then the decisions behind the learned members. Empty if unknown."""


def get_decision(engine: Engine, decision_id: str) -> DecisionRecord:
    with engine.connect() as connection:
        row = connection.execute(_SELECT_WITH_NAME.where(decisions.c.id == decision_id)).first()
    if row is None:
        raise NotFoundError(f"There is no decision {decision_id!r}. It may have expired.")
    values = {field.name: getattr(row, field.name) for field in fields(DecisionRecord)}
    values["members"] = ["enrolment", *row.members.split()] if row.person else []
    return DecisionRecord(**values)


def get_camera_keys(engine: Engine, decision_ids: Collection[str]) -> dict[str | None, str | None]:
    query = select(*decisions.c["id", "camera_key"]).where(decisions.c.id.in_(decision_ids))
    with engine.connect() as connection:
        return {row.id: row.camera_key for row in connection.execute(query)}


def get_match_face(engine: Engine, decision_id: str) -> bytes:
    query = select(matches.c.image).where(matches.c.decision == decision_id)
    with engine.connect() as connection:
        if face := connection.scalar(query):
            return bytes(face)
    raise NotFoundError("No face is kept for that decision.")


def search_decisions(
    engine: Engine,
    limit: int,
    camera: str | None = None,
    name: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    before: int | None = None,
    after: int | None = None,
    to_review: bool = False,
    cursor: str | None = None,
) -> list[Stored]:
    """By descending sequence number or, with `after`, ascending from that number.

    With `cursor` the order is by `first_seen`, which no review changes, so paging omits nothing.
    """
    query = _SELECT_WITH_NAME.limit(limit)
    if camera:
        query = query.where(decisions.c.camera_key == normalize_name(camera))
    if name:
        query = query.where(people.c.name_key == normalize_name(name))
    if since:
        query = query.where(decisions.c.last_seen >= to_naive_utc(since))
    if until:
        query = query.where(decisions.c.first_seen <= to_naive_utc(until))
    if to_review:
        is_unreviewed = decisions.c.review.is_(None) | (decisions.c.review == "pending")
        query = query.where(decisions.c.id.in_(select(matches.c.decision)), is_unreviewed)
    if before is not None:
        query = query.where(decisions.c.changed < before)
    if cursor is not None:
        query = query.order_by(decisions.c.first_seen.desc(), decisions.c.id.desc())
        if cursor != FIRST_CURSOR:
            query = query.where(tuple_(*decisions.c["first_seen", "id"]) < _parse_cursor(cursor))
    elif after is None:
        query = query.order_by(decisions.c.changed.desc())
    else:
        query = query.where(decisions.c.changed > after).order_by(decisions.c.changed)
    with engine.connect() as connection:
        return [Stored(**row) for row in connection.execute(query).mappings()]


def format_cursor(decision: Stored) -> str:
    """The `cursor` for the page after `decision`."""
    return f"{to_naive_utc(decision.first_seen).isoformat()}_{decision.id}"


def _parse_cursor(cursor: str) -> tuple[datetime, str]:
    first_seen, _, decision_id = cursor.partition("_")
    try:
        return to_naive_utc(datetime.fromisoformat(first_seen)), decision_id
    except ValueError:
        raise KithfaceError(
            f"cursor must be {FIRST_CURSOR!r}, or the `next_cursor` of the previous page."
        ) from None


def get_last_sequence_number(engine: Engine) -> int:
    with engine.connect() as connection:
        return int(connection.execute(select(gallery.c.news)).scalar_one())
