"""The SQL schema. A change here needs a migration in `migrations/versions`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    false,
)

metadata = MetaData()

datasets = Table(
    "datasets",
    metadata,
    Column("revision", Integer, primary_key=True),
    Column("name", String, nullable=False),
    Column("name_key", String, nullable=False, index=True),
    Column("folder", String, nullable=False),
    Column("digest", String, nullable=False),
    Column("images", Integer, nullable=False),
    Column("identities", Integer, nullable=False),
    Column("created_at", DateTime, nullable=False),
)

# One row. `changes` is the gallery version, which every write increments; a rebuild increments
# `epoch`. `champion` is the serving model, and `news` the last sequence number of a decision.
gallery = Table(
    "gallery",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("epoch", Integer, nullable=False),
    Column("changes", BigInteger, nullable=False),
    Column("news", BigInteger, nullable=False),
    Column("log_head", String, nullable=False),
    Column("champion", String),
    Column("rule", String, nullable=False),
)

# A forgotten person's row stays, with all but its opaque keys null, so that caches see it.
people = Table(
    "people",
    metadata,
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

# The aligned faces behind each member, from which a new encoder rebuilds it.
crops = Table(
    "crops",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("person", String, nullable=False, index=True),
    Column("decision", String),
    Column("image", LargeBinary, nullable=False),
)

# Who enrolled a person and on what basis, each time. The basis is free text, so it is erased too.
enrolments = Table(
    "enrolments",
    metadata,
    Column("id", String, primary_key=True),
    Column("person", String, nullable=False, index=True),
    Column("at", DateTime, nullable=False),
    Column("by", String, nullable=False),
    Column("basis", String),
    Column("faces", Integer, nullable=False),
)

# The face behind a decision that named someone, kept for a few days so that it can be reviewed.
matches = Table(
    "matches",
    metadata,
    Column("decision", String, primary_key=True),
    Column("person", String, nullable=False, index=True),
    Column("at", DateTime, nullable=False, index=True),
    Column("image", LargeBinary, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("name_key", String, nullable=False, unique=True),
    Column("role", String, nullable=False),
    Column("sha256", String, nullable=False, unique=True),
    Column("created_at", DateTime, nullable=False),
)

backgrounds = Table(
    "backgrounds",
    metadata,
    Column("camera", String, primary_key=True),
    Column("folder", String, nullable=False),
    Column("changed", BigInteger, nullable=False),
    Column("sequences", LargeBinary, nullable=False),
)

# `changed` is the sequence number of the row's last change, from which streams and webhooks resume.
# `background` is the `changed` of the one in use, or 0. `runner_up` is a JSON list of numbers.
decisions = Table(
    "decisions",
    metadata,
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
    Column("threshold_source", String),
    Column("estimated_fpir", Float),
    Column("background", BigInteger),
    Column("runner_up", String),
    Column("liveness", Float),
    Index("ix_decisions_camera", "camera_key", "changed"),
    Index("ix_decisions_time", "first_seen", "id"),
    Index("ix_decisions_camera_time", "camera_key", "first_seen", "id"),
)

cameras = Table(
    "cameras",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("name_key", String, nullable=False, unique=True),
    Column("address", String, nullable=False),
    Column("learn", Boolean, nullable=False),
    Column("ended", Boolean, nullable=False),
    Column("require_live", Boolean, nullable=False, server_default=false()),
)

# At most one row. `sha256` is that of the checkpoint from which it was converted.
liveness_model = Table(
    "liveness_model",
    metadata,
    Column("sha256", String, primary_key=True),
    Column("onnx", LargeBinary, nullable=False),
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("name_key", String, nullable=False, unique=True),
    Column("url", String, nullable=False),
    Column("secret", String, nullable=False),
    Column("delivered", BigInteger, nullable=False),
    Column("error", String),
)

schedules = Table(
    "schedules",
    metadata,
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

log = Table(
    "log",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("event", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("entry", String, nullable=False),
    Column("hash", String, nullable=False),
    Index("ix_log_event", "event", "subject"),
)
