"""Writes decisions. A decision holds no embedding, and a face only for a recent match."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import (
    Connection,
    Engine,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from kithface.common.names import normalize_name
from kithface.common.timestamps import get_utc_now
from kithface.errors import NotFoundError
from kithface.gallery import Decision
from kithface.schema import Review, Verdict
from kithface.store import audit_log
from kithface.store.database import write_transaction
from kithface.store.tables import crops, decisions, gallery, matches, people

# Every query runs these, and building a statement takes longer than running it.
_SELECT_STATE = select(*decisions.c["final", "person", "review"]).where(
    decisions.c.id == bindparam("id")
)
_INCREMENT_SEQUENCE_NUMBER = (
    update(gallery).values(news=gallery.c.news + 1).returning(gallery.c.news)
)
_SELECT_PERSON_NAME = select(people.c.name).where(people.c.id == bindparam("id"))
_INSERT_DECISION, _INSERT_FACE = insert(decisions), insert(matches)


@dataclass(frozen=True, kw_only=True)
class DecisionWrite:
    id: str
    decision: Decision
    first_seen: datetime
    last_seen: datetime
    final: bool = True
    """False while the person is still in view."""
    gallery_version: int = 0
    member_ids: str | None = None
    """The ids of the decisions behind the matched ensemble's learned members."""
    face: bytes | None = None
    """Stored only if the decision is final and names someone."""
    background_version: int = 0
    """The gallery version at which the background in use was stored, or 0."""
    liveness: float | None = None


def record_decisions(
    engine: Engine, writes: Sequence[DecisionWrite], model_version: int, camera_name: str | None
) -> None:
    """Inserts new decisions and updates open ones. A reviewed one keeps the reviewed name."""
    if writes:
        with write_transaction(engine) as connection:
            for write in writes:
                _record_decision(connection, write, model_version, camera_name)


def finalize_open_decisions(engine: Engine, camera_name: str) -> None:
    """For a camera that has stopped."""
    is_open = (decisions.c.camera_key == normalize_name(camera_name)) & ~decisions.c.final
    with write_transaction(engine) as connection:
        for decision_id in connection.scalars(select(decisions.c.id).where(is_open)).all():
            connection.execute(
                update(decisions)
                .where(decisions.c.id == decision_id)
                .values(final=True, changed=_increment_sequence_number(connection))
            )


def record_review(
    engine: Engine, decision_id: str, verdict: Verdict, by: str, reviewer_count: int = 1
) -> tuple[str, Review]:
    """Returns the matched person's id, and the decision's new review state."""
    query = select(decisions.c.person).where(decisions.c.id == decision_id)
    with write_transaction(engine) as connection:
        if (person_id := connection.scalar(query)) is None:
            raise NotFoundError(f"No decision with the id {decision_id!r} named anyone.")
        audit_log.append_entry(connection, "review", decision_id, verdict=verdict, by=by)
        state = apply_reviews(connection, decision_id, reviewer_count)
    return str(person_id), state


def record_undo(engine: Engine, decision_id: str, by: str) -> None:
    """Logs that the decision's update was removed, so that a restore removes it again."""
    with write_transaction(engine) as connection:
        audit_log.append_entry(connection, "undo", decision_id, by=by)


def apply_reviews(connection: Connection, decision_id: str, reviewer_count: int) -> Review:
    """Derives the review state from the log. A rejection voids all earlier confirmations."""
    confirmers: set[str] = set()
    for entry in audit_log.read_entries(connection, "review", decision_id):
        confirmers = confirmers | {entry["by"]} if entry["verdict"] == "confirmed" else set()
    state: Review = "rejected"
    if confirmers:
        state = "confirmed" if len(confirmers) >= reviewer_count else "pending"
    else:
        connection.execute(delete(matches).where(matches.c.decision == decision_id))
    connection.execute(
        update(decisions)
        .where(decisions.c.id == decision_id)
        .values(review=state, changed=_increment_sequence_number(connection))
    )
    return state


def expire_decisions(
    engine: Engine, decision_cutoff: datetime, face_cutoff: datetime
) -> dict[str, set[str]]:
    """Deletes older decisions and faces. Returns, by person id, the updates with no decision."""
    with write_transaction(engine) as connection:
        connection.execute(delete(decisions).where(decisions.c.last_seen < decision_cutoff))
        connection.execute(delete(matches).where(matches.c.at < max(decision_cutoff, face_cutoff)))
    has_decision = select(decisions).where(decisions.c.id == crops.c.decision).exists()
    query = select(*crops.c["person", "decision"]).where(
        crops.c.decision.is_not(None), ~has_decision
    )
    update_ids: dict[str, set[str]] = {}
    with engine.connect() as connection:
        for person_id, decision_id in connection.execute(query):
            update_ids.setdefault(person_id, set()).add(decision_id)
    return update_ids


def _record_decision(
    connection: Connection, write: DecisionWrite, model_version: int, camera_name: str | None
) -> None:
    decision = write.decision
    runner_up = decision.runner_up if write.final else None
    result = {
        "person": decision.key,
        "score": decision.score,
        "threshold": decision.threshold,
        "model": model_version,
        "gallery": write.gallery_version,
        "members": write.member_ids,
        "threshold_source": decision.threshold_source,
        "estimated_fpir": decision.estimated_fpir,
        "background": write.background_version,
        "runner_up": runner_up and json.dumps(runner_up),
        "liveness": write.liveness,
    }
    state: dict[str, Any] = {"last_seen": write.last_seen, "final": write.final}
    stored = connection.execute(_SELECT_STATE, {"id": write.id}).first()
    if stored is None:
        origin = {
            "id": write.id,
            "first_seen": write.first_seen,
            "camera": camera_name,
            "camera_key": camera_name and normalize_name(camera_name),
            "changed": _increment_sequence_number(connection),
        }
        connection.execute(_INSERT_DECISION, origin | result | state)
    elif not stored.final:
        statement = update(decisions).where(decisions.c.id == write.id)
        connection.execute(statement.where(decisions.c.review.is_(None)).values(result))
        if write.final or (stored.person != decision.key and not stored.review):
            state["changed"] = _increment_sequence_number(connection)
        connection.execute(statement.values(state))
    was_closed = stored and (stored.final or stored.review)
    if write.face and write.final and decision.key and not was_closed:
        _insert_match_face(connection, write.id, decision.key, write.face)


def _increment_sequence_number(connection: Connection) -> int:
    return int(connection.execute(_INCREMENT_SEQUENCE_NUMBER).scalar_one())


def _insert_match_face(
    connection: Connection, decision_id: str, person_id: str, face: bytes
) -> None:
    # The person may have been forgotten since the match.
    if connection.scalar(_SELECT_PERSON_NAME, {"id": person_id}):
        row = {"decision": decision_id, "person": person_id, "at": get_utc_now(), "image": face}
        connection.execute(_INSERT_FACE, row)
