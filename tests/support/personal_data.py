"""Reads a person's stored data as byte strings, to search for after an erasure."""

import sqlite3
from contextlib import closing

from tests.support.cli import enroll

_FRAGMENT_BYTES = 24


def query_database(kithface, query, *parameters):
    with closing(sqlite3.connect(kithface.home / "kithface.db")) as database:
        return database.execute(query, parameters).fetchall()


def sample_fragments(blobs):
    """Several from each blob, since SQLite splits a long value across pages.

    File headers and low-entropy fragments are omitted, since unrelated data has them too.
    """
    fragments = (
        blob[offset : offset + _FRAGMENT_BYTES]
        for blob in blobs
        for offset in range(700, len(blob) - _FRAGMENT_BYTES, 400)
    )
    return [fragment for fragment in fragments if len(set(fragment)) > _FRAGMENT_BYTES // 2]


def read_person_fragments(kithface, person_id):
    """Fragments of the person's embeddings, crops and match faces."""
    image_query = " UNION ".join(
        f"SELECT image FROM {table} WHERE person = ?1" for table in ("crops", "matches")
    )
    images = [image for (image,) in query_database(kithface, image_query, person_id)]
    [embeddings] = query_database(
        kithface, "SELECT ensemble, packed FROM people WHERE id = ?", person_id
    )
    return sample_fragments([*embeddings, *images])


def read_query_fragments(kithface, api, image):
    """Fragments of `image`, its crop and its embedding, read from a temporary enrollment."""
    person_id = enroll(api, "Temporary", [image]).raise_for_status().json()["id"]
    [(ensemble,)] = query_database(kithface, "SELECT ensemble FROM people WHERE id = ?", person_id)
    fragments = [ensemble[-200:-170], *read_person_fragments(kithface, person_id)]
    api.post("/forget", data={"name": "Temporary"}).raise_for_status()
    return fragments + sample_fragments([image])
