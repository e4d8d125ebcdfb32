"""The cameras that should be running. The service reconciles its actors with this table."""

import uuid
from dataclasses import asdict, dataclass, field

from sqlalchemy import Engine, select, update

from kithface.common.names import validate_name
from kithface.errors import KithfaceError, TooLargeError
from kithface.store.database import write_transaction
from kithface.store.liveness import get_liveness_digest
from kithface.store.named_rows import get_named_row, insert_named_row
from kithface.store.removals import record_removal
from kithface.store.tables import cameras

MAX_CAMERAS = 1000

_COLUMNS = cameras.c["id", "name", "address", "learn", "ended", "require_live"]


@dataclass(frozen=True)
class Camera:
    id: str
    name: str
    address: str = field(repr=False)
    learn: bool
    ended: bool = False
    """A recording that has played to its end is not played again."""
    require_live: bool = False
    """Whether a face is unknown unless it is shown to be live."""


class CameraRepository:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, name: str, address: str, learn: bool, require_live: bool = False) -> Camera:
        """The caller has validated `address`, with `kithface.video.streams.source_url`."""
        camera = Camera(uuid.uuid4().hex, validate_name(name), address, learn, False, require_live)
        if require_live and not get_liveness_digest(self._engine):
            raise KithfaceError("No liveness model is set. Run `kithface model liveness` first.")
        if len(self.list_all()) >= MAX_CAMERAS:
            raise TooLargeError(f"There can be at most {MAX_CAMERAS:,} cameras.")
        with self._engine.begin() as connection:
            insert_named_row(connection, cameras, asdict(camera))
        return camera

    def list_all(self) -> list[Camera]:
        with self._engine.connect() as connection:
            rows = connection.execute(select(*_COLUMNS).order_by(cameras.c.name_key))
            return [Camera(*row) for row in rows]

    def get_by_name(self, name: str) -> Camera:
        with self._engine.connect() as connection:
            row = get_named_row(connection, cameras, name)
        return Camera(row.id, row.name, row.address, row.learn, row.ended, row.require_live)

    def requires_live(self, camera_key: str) -> bool:
        query = select(cameras.c.require_live).where(cameras.c.name_key == camera_key)
        with self._engine.connect() as connection:
            return bool(connection.scalar(query))

    def remove(self, name: str, by: str) -> Camera:
        """Its decisions are kept."""
        camera = self.get_by_name(name)
        with write_transaction(self._engine) as connection:
            record_removal(connection, "camera", camera.id, by)
        return camera

    def mark_ended(self, camera: Camera) -> None:
        with self._engine.begin() as connection:
            connection.execute(update(cameras).where(cameras.c.id == camera.id).values(ended=True))
