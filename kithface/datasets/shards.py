"""The stored form of a data set: Arrow IPC shards of encoded, aligned faces, and a manifest.

The manifest is written last, so a directory without one is not a data set.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kithface.common.storage_path import StoragePath
from kithface.errors import KithfaceError

FORMAT = 1
SHARD_ROWS = 2048
SCHEMA = pa.schema([("label", pa.int32()), ("key", pa.string()), ("image", pa.large_binary())])


class Record(NamedTuple):
    label: int
    """An index into the data set's identities."""
    key: str
    """The image's path in its source, such as `ada/0001.jpg`."""
    image: bytes
    """An encoded 112 × 112 aligned face."""


@dataclass(frozen=True)
class Shard:
    location: StoragePath
    row_count: int
    digest: str
    """Of the content, not of the file, whose bytes may vary with Arrow's version."""
    sha256: str
    """Of the file."""

    def read_labels(self) -> NDArray[np.int32]:
        return np.array(self.location.read_table()["label"], dtype=np.int32)

    def read_records(self, row_indices: Sequence[int] | None = None) -> list[Record]:
        table = self.location.read_table()
        if row_indices is not None:
            table = table.take(pa.array(row_indices, pa.int64()))
        return list(map(Record, *(table[name].to_pylist() for name in Record._fields)))


@dataclass(frozen=True)
class Dataset:
    location: StoragePath
    digest: str
    shards: tuple[Shard, ...]
    erased: tuple[int, ...] = ()
    """The labels passed to `erase_label`, in call order."""

    @classmethod
    def open(cls, location: StoragePath) -> "Dataset":
        manifest = json.loads((location / "manifest.json").read_bytes())
        if manifest["format"] != FORMAT:
            raise KithfaceError("This data set was written by a newer Kithface; upgrade to use it.")
        shards = (
            Shard(location / s["file"], s["rows"], s["digest"], s["sha256"])
            for s in manifest["shards"]
        )
        return cls(location, manifest["digest"], tuple(shards), tuple(manifest["erased"]))

    @property
    def image_count(self) -> int:
        return sum(shard.row_count for shard in self.shards)

    @property
    def names_file(self) -> StoragePath:
        return self.location / _format_revision_filename("identities", len(self.erased), "json")

    def read_identities(self) -> list[str]:
        """Returns the identities' names, indexed by label."""
        names: list[str] = json.loads(self.names_file.read_bytes())
        return names

    @property
    def shard_offsets(self) -> NDArray[np.int64]:
        """The index of each shard's first record, followed by the record count."""
        return np.cumsum([0, *(shard.row_count for shard in self.shards)])

    def read_labels(self) -> NDArray[np.int32]:
        return np.concatenate([shard.read_labels() for shard in self.shards])

    def read_records(self) -> Iterator[Record]:
        for shard in self.shards:
            yield from shard.read_records()

    def read_records_at(self, indices: NDArray[np.int64]) -> Iterator[Record]:
        """Yields the records at `indices`, which must be ascending."""
        offsets = self.shard_offsets
        groups = np.split(indices, np.searchsorted(indices, offsets[1:-1]))
        for shard, offset, group in zip(self.shards, offsets, groups, strict=False):
            if len(group):
                yield from shard.read_records((group - offset).tolist())

    def write_subset(self, indices: NDArray[np.int64], output_directory: StoragePath) -> "Dataset":
        """Copies the records at the ascending `indices`, with dense labels in the same order."""
        old_labels, names = np.unique(self.read_labels()[indices]), self.read_identities()
        records = (
            r._replace(label=int(old_labels.searchsorted(r.label)))
            for r in self.read_records_at(indices)
        )
        return write_dataset(output_directory, [names[label] for label in old_labels], records)


class NamedDataset(NamedTuple):
    name: str
    dataset: Dataset


def sample_per_label(
    labels: NDArray[np.int32], is_selected: NDArray[np.bool_], max_count: int
) -> NDArray[np.int64]:
    """Returns ascending indices of up to `max_count` records per selected label. Deterministic."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(is_selected[labels]))
    indices: NDArray[np.int64] = shuffled[np.argsort(labels[shuffled], kind="stable")]
    rank = np.arange(len(indices)) - np.searchsorted(labels[indices], labels[indices])
    return np.sort(indices[rank < max_count])


def swap_remove[Item](items: Sequence[Item], label: int) -> list[Item]:
    """Moves the last item to `label`, so that an erasure rewrites only two identities' shards."""
    *remaining, last = items
    return [last if index == label else item for index, item in enumerate(remaining)]


def compute_content_digest(records: Sequence[Record]) -> str:
    digest = hashlib.sha256(json.dumps([(r.label, r.key, len(r.image)) for r in records]).encode())
    digest.update(b"".join(record.image for record in records))  # one call releases the GIL
    return digest.hexdigest()


def write_shard(
    output_directory: StoragePath, index: int, records: Sequence[Record], revision: int = 0
) -> Shard:
    location = output_directory / _format_revision_filename(f"shard-{index:05d}", revision, "arrow")
    sha256 = location.write_table(pa.table(list(zip(*records, strict=True)), schema=SCHEMA))
    return Shard(location, len(records), compute_content_digest(records), sha256)


def compute_dataset_digest(names: bytes, shards: Sequence[Shard]) -> str:
    return hashlib.sha256(names + "".join(s.digest for s in shards).encode()).hexdigest()


def write_manifest(
    output_directory: StoragePath,
    identities: Sequence[str],
    shards: Sequence[Shard],
    erased: Sequence[int] = (),
) -> Dataset:
    names = json.dumps(list(identities)).encode()
    dataset = Dataset(
        output_directory, compute_dataset_digest(names, shards), tuple(shards), tuple(erased)
    )
    shard_entries = [
        {"file": s.location.name, "rows": s.row_count, "digest": s.digest, "sha256": s.sha256}
        for s in shards
    ]
    manifest = {
        "format": FORMAT,
        "digest": dataset.digest,
        "shards": shard_entries,
        "erased": erased,
    }
    dataset.names_file.write_bytes(names)
    (output_directory / "manifest.json").write_bytes(json.dumps(manifest, indent=1).encode())
    return dataset


def write_dataset(
    output_directory: StoragePath, identities: Sequence[str], records: Iterable[Record]
) -> Dataset:
    batches = batched(records, SHARD_ROWS)
    shards = [write_shard(output_directory, index, batch) for index, batch in enumerate(batches)]
    return write_manifest(output_directory, identities, shards)


def _format_revision_filename(stem: str, revision: int, suffix: str) -> str:
    """An erasure writes new file names, so that replacing the manifest commits it."""
    return f"{stem}.{revision}.{suffix}" if revision else f"{stem}.{suffix}"
