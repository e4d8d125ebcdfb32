"""Write-ahead records, in the audit log, of erasures from data sets.

A tombstone holds no name. For each directory it gives a label, and the digest for which that label
is valid, so applying it again after a crash or a restore is idempotent.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Engine

from kithface.store import audit_log
from kithface.store.database import write_transaction


class LabelErasure(NamedTuple):
    digest: str
    label: int


class Tombstone(NamedTuple):
    dataset_name: str
    erasures: Mapping[str, LabelErasure]
    """By directory, relative to the storage."""


def append_tombstone(
    engine: Engine, tombstone: Tombstone, model_versions: Sequence[int], by: str
) -> None:
    with write_transaction(engine) as connection:
        audit_log.append_entry(
            connection,
            "tombstone",
            tombstone.dataset_name,
            folders=tombstone.erasures,
            versions=model_versions,
            by=by,
        )


def list_tombstones(engine: Engine) -> list[Tombstone]:
    """The oldest first."""
    return [
        Tombstone(entry["subject"], {d: LabelErasure(*e) for d, e in entry["folders"].items()})
        for entry in audit_log.list_entries(engine, "tombstone")
    ]


def group_by_directory(tombstones: Iterable[Tombstone]) -> dict[str, list[LabelErasure]]:
    erasures = defaultdict(list)
    for tombstone in tombstones:
        for directory, erasure in tombstone.erasures.items():
            erasures[directory].append(erasure)
    return dict(erasures)
