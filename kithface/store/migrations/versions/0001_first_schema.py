"""The first schema."""

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Float,
    Index,
    Integer,
    LargeBinary,
    String,
)

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        Column("revision", Integer, primary_key=True),
        Column("name", String, nullable=False),
        Column("name_key", String, nullable=False, index=True),
        Column("folder", String, nullable=False),
        Column("digest", String, nullable=False),
        Column("images", Integer, nullable=False),
        Column("identities", Integer, nullable=False),
        Column("created_at", DateTime, nullable=False),
    )
    op.create_table(
        "gallery",
        Column("id", Integer, primary_key=True),
        Column("epoch", Integer, nullable=False),
        Column("changes", BigInteger, nullable=False),
        Column("news", BigInteger, nullable=False),
        Column("log_head", String, nullable=False),
        Column("champion", String),
        Column("rule", String, nullable=False),
    )
    op.create_table(
        "people",
        Column("number", Integer, primary_key=True),
        Column("id", String, nullable=False, unique=True),
        Column("name", String),
        Column("name_key", String, unique=True),
        Column("revision", Integer, nullable=False),
        Column("changed", BigInteger, nullable=False, index=True),
        Column("expires_at", DateTime, index=True),
        Column("members", String),
        Column("packed", LargeBinary),
        Column("ensemble", LargeBinary),
    )
    op.create_table(
        "crops",
        Column("id", Integer, primary_key=True),
        Column("person", String, nullable=False, index=True),
        Column("decision", String),
        Column("image", LargeBinary, nullable=False),
    )
    op.create_table(
        "enrolments",
        Column("id", String, primary_key=True),
        Column("person", String, nullable=False, index=True),
        Column("at", DateTime, nullable=False),
        Column("by", String, nullable=False),
        Column("basis", String),
        Column("faces", Integer, nullable=False),
    )
    op.create_table(
        "matches",
        Column("decision", String, primary_key=True),
        Column("person", String, nullable=False, index=True),
        Column("at", DateTime, nullable=False, index=True),
        Column("image", LargeBinary, nullable=False),
    )
    op.create_table(
        "tokens",
        Column("id", String, primary_key=True),
        Column("name", String, nullable=False),
        Column("name_key", String, nullable=False, unique=True),
        Column("role", String, nullable=False),
        Column("sha256", String, nullable=False, unique=True),
        Column("created_at", DateTime, nullable=False),
    )
    op.create_table(
        "backgrounds",
        Column("camera", String, primary_key=True),
        Column("folder", String, nullable=False),
        Column("changed", BigInteger, nullable=False),
        Column("sequences", LargeBinary, nullable=False),
    )
    op.create_table(
        "decisions",
        Column("id", String, primary_key=True),
        Column("changed", BigInteger, nullable=False, index=True),
        Column("first_seen", DateTime, nullable=False),
        Column("last_seen", DateTime, nullable=False, index=True),
        Column("final", Boolean, nullable=False),
        Column("camera", String),
        Column("camera_key", String),
        Column("person", String, index=True),
        Column("score", Float, nullable=False),
        Column("threshold", Float, nullable=False),
        Column("model", Integer, nullable=False),
        Column("gallery", BigInteger, nullable=False),
        Column("members", String),
        Column("review", String),
        Index("ix_decisions_camera", "camera_key", "changed"),
    )
    op.create_table(
        "cameras",
        Column("id", String, primary_key=True),
        Column("name", String, nullable=False),
        Column("name_key", String, nullable=False, unique=True),
        Column("address", String, nullable=False),
        Column("learn", Boolean, nullable=False),
        Column("ended", Boolean, nullable=False),
    )
    op.create_table(
        "webhooks",
        Column("id", String, primary_key=True),
        Column("name", String, nullable=False),
        Column("name_key", String, nullable=False, unique=True),
        Column("url", String, nullable=False),
        Column("secret", String, nullable=False),
        Column("delivered", BigInteger, nullable=False),
        Column("error", String),
    )
    op.create_table(
        "schedules",
        Column("id", String, primary_key=True),
        Column("name", String, nullable=False),
        Column("name_key", String, nullable=False, unique=True),
        Column("folder", String, nullable=False),
        Column("cron", String, nullable=False),
        Column("timezone", String, nullable=False),
        Column("source", String),
        Column("aligned", Boolean, nullable=False),
        Column("promote", Boolean, nullable=False),
        Column("last_run", String),
        Column("outcome", String),
    )
    op.create_table(
        "log",
        Column("number", Integer, primary_key=True),
        Column("event", String, nullable=False),
        Column("subject", String, nullable=False),
        Column("entry", String, nullable=False),
        Column("hash", String, nullable=False),
        Index("ix_log_event", "event", "subject"),
    )
    op.execute(
        "INSERT INTO gallery (id, epoch, changes, news, log_head, rule)"
        " VALUES (1, 0, 0, 0, '', 'calibrated')"
    )
