"""The `gallery` table's one row: the serving model, and the counters that order writes."""

from dataclasses import dataclass

from sqlalchemy import Connection, Engine, select, update

from kithface.errors import ModelChangedError
from kithface.gallery import Rule
from kithface.store.serving_model import ServingModel
from kithface.store.tables import gallery

# Every query runs this, and building a statement takes longer than running it.
_SELECT_VERSION = select(gallery.c.changes)


@dataclass(frozen=True)
class GalleryState:
    model: ServingModel | None
    """That for which the gallery was built. None before the first build."""
    rule: Rule
    epoch: int
    """Each rebuild increments it."""
    version: int
    """Each write to a person or a background increments it."""


def read_gallery_state(connection: Connection) -> GalleryState:
    row = connection.execute(select(gallery)).one()
    model = ServingModel.from_json(row.champion) if row.champion else None
    return GalleryState(model, row.rule, row.epoch, row.changes)


def get_gallery_state(engine: Engine) -> GalleryState:
    with engine.connect() as connection:
        return read_gallery_state(connection)


def read_gallery_version(connection: Connection) -> int:
    return int(connection.execute(_SELECT_VERSION).scalar_one())


def increment_gallery_version(connection: Connection, expected_epoch: int | None = None) -> int:
    """Returns the new version. It locks the row, so writes commit in the order of versions."""
    increment = update(gallery).values(changes=gallery.c.changes + 1)
    row = connection.execute(increment.returning(gallery.c.changes, gallery.c.epoch)).one()
    if expected_epoch not in (None, row.epoch):
        raise ModelChangedError
    return int(row.changes)


def start_epoch(connection: Connection, model: ServingModel, rule: Rule) -> None:
    connection.execute(
        update(gallery).values(epoch=gallery.c.epoch + 1, champion=model.to_json(), rule=rule)
    )
