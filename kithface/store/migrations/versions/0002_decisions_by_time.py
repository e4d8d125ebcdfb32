"""Indexes for paging through decisions by `first_seen`."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index("ix_decisions_time", "decisions", ["first_seen", "id"])
    op.create_index("ix_decisions_camera_time", "decisions", ["camera_key", "first_seen", "id"])
