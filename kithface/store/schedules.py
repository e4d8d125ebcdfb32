"""Directories that are onboarded on a schedule. Prefect's deployments mirror this table."""

import uuid
from dataclasses import asdict, dataclass, field, fields

from sqlalchemy import Engine, select, update

from kithface.common.timestamps import format_current_time
from kithface.store.database import write_transaction
from kithface.store.named_rows import get_named_row, insert_named_row
from kithface.store.removals import record_removal
from kithface.store.tables import schedules


@dataclass(frozen=True)
class Schedule:
    name: str
    """Also that of its data set, and of its domain."""
    folder: str = field(repr=False)
    cron: str
    timezone: str
    source: str | None
    aligned: bool
    promote: bool
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    last_run: str | None = None
    outcome: str | None = None


class ScheduleRepository:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, schedule: Schedule) -> None:
        with self._engine.begin() as connection:
            insert_named_row(connection, schedules, asdict(schedule))

    def list_all(self) -> list[Schedule]:
        query = select(*(schedules.c[f.name] for f in fields(Schedule))).order_by("name")
        with self._engine.connect() as connection:
            return [Schedule(*row) for row in connection.execute(query)]

    def find(self, schedule_id: str) -> Schedule | None:
        return next((schedule for schedule in self.list_all() if schedule.id == schedule_id), None)

    def remove(self, name: str, by: str) -> str:
        """Returns its id. Its data set and versions are kept."""
        with write_transaction(self._engine) as connection:
            schedule_id: str = get_named_row(connection, schedules, name).id
            record_removal(connection, "schedule", schedule_id, by)
        return schedule_id

    def record_run_result(self, schedule: Schedule, outcome: str) -> None:
        statement = update(schedules).where(schedules.c.id == schedule.id)
        with self._engine.begin() as connection:
            connection.execute(statement.values(last_run=format_current_time(), outcome=outcome))
