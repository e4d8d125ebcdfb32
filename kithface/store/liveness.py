"""The liveness model. It is small, so it is in the database, which every node and backup has."""

from sqlalchemy import Engine, delete, insert, select

from kithface.store import audit_log
from kithface.store.database import write_transaction
from kithface.store.tables import liveness_model


def store_liveness_model(engine: Engine, onnx: bytes, sha256: str, by: str) -> None:
    with write_transaction(engine) as connection:
        connection.execute(delete(liveness_model))
        connection.execute(insert(liveness_model).values(sha256=sha256, onnx=onnx))
        audit_log.append_entry(connection, "liveness", sha256, by=by)


def get_liveness_digest(engine: Engine) -> str | None:
    """None if no model is set."""
    with engine.connect() as connection:
        digest: str | None = connection.scalar(select(liveness_model.c.sha256))
    return digest


def read_liveness_model(engine: Engine) -> bytes:
    with engine.connect() as connection:
        return bytes(connection.execute(select(liveness_model.c.onnx)).scalar_one())
