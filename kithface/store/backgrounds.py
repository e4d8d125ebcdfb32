"""Embeddings of people who are not enrolled, from which thresholds are estimated."""

from collections.abc import Mapping
from typing import NamedTuple

import safetensors.numpy
from sqlalchemy import Connection, delete, insert, select

from kithface.common.arrays import Embeddings
from kithface.store.tables import backgrounds

ALL_CAMERAS = ""
"""The camera key of the background that cameras without their own use."""

BackgroundEmbeddings = Mapping[str, Embeddings]
"""By the identity's name in its data set, so that one identity can be erased."""


class BackgroundSource(NamedTuple):
    camera_key: str
    dataset_directory: str
    gallery_version: int
    """That at which it was stored."""


def store_background(
    connection: Connection,
    camera_key: str,
    dataset_directory: str,
    embeddings: BackgroundEmbeddings,
    gallery_version: int,
) -> None:
    tensors = {f"{i:05} {name}": frames for i, (name, frames) in enumerate(embeddings.items())}
    delete_background(connection, camera_key)
    connection.execute(
        insert(backgrounds).values(
            camera=camera_key,
            folder=dataset_directory,
            changed=gallery_version,
            sequences=safetensors.numpy.save(tensors),
        )
    )


def delete_background(connection: Connection, camera_key: str) -> None:
    connection.execute(delete(backgrounds).where(backgrounds.c.camera == camera_key))


def list_background_sources(connection: Connection) -> list[BackgroundSource]:
    rows = connection.execute(select(*backgrounds.c["camera", "folder", "changed"]))
    return [BackgroundSource(*row) for row in rows]


def read_backgrounds(
    connection: Connection, dataset_directory: str | None = None
) -> dict[str, BackgroundEmbeddings]:
    """By camera key: all, or those computed from the data set in `dataset_directory`."""
    query = select(*backgrounds.c["camera", "sequences"])
    if dataset_directory:
        query = query.where(backgrounds.c.folder == dataset_directory)
    tensors_by_camera = {
        camera_key: safetensors.numpy.load(content)
        for camera_key, content in connection.execute(query)
    }
    return {
        camera_key: {key.partition(" ")[2]: tensors[key] for key in sorted(tensors)}
        for camera_key, tensors in tensors_by_camera.items()
    }
