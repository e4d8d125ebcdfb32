"""Reads the runner-up scores that decisions carry, as evidence for their camera's threshold."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Engine, bindparam, select

from kithface.gallery.decision import RunnerUp
from kithface.store.tables import decisions

_MAX_DECISIONS = 10_000
"""Of one camera, the latest first. It bounds the first read."""

_SELECT_CHANGED = (
    select(*decisions.c["id", "changed", "person", "review", "model", "background", "runner_up"])
    .where(decisions.c.changed > bindparam("sequence_number"))
    .order_by(decisions.c.changed.desc())
    .limit(_MAX_DECISIONS)
)
_WITH_CAMERA = _SELECT_CHANGED.where(decisions.c.camera_key == bindparam("camera_key"))
_WITHOUT_CAMERA = _SELECT_CHANGED.where(decisions.c.camera_key.is_(None))


class RunnerUpChange(NamedTuple):
    sequence_number: int
    decision_id: str
    person_id: str
    runner_up: RunnerUp | None
    """None if the decision is no evidence, or has been rejected since."""


def read_runner_up_changes(
    engine: Engine,
    camera_key: str | None,
    sequence_number: int,
    model_version: int,
    background_version: int,
) -> Iterator[RunnerUpChange]:
    """Those after `sequence_number`, in order. Scores of another model or background are void."""
    query = _WITH_CAMERA if camera_key else _WITHOUT_CAMERA
    with engine.connect() as connection:
        rows = connection.execute(
            query, {"sequence_number": sequence_number, "camera_key": camera_key}
        ).all()
    for row in reversed(rows):
        is_valid = (row.model, row.background) == (
            model_version,
            background_version,
        ) and row.review != "rejected"
        runner_up = RunnerUp(*json.loads(row.runner_up)) if is_valid and row.runner_up else None
        yield RunnerUpChange(row.changed, row.id, row.person, runner_up)
