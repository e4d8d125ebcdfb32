"""Scores an encoder on a data set, on a list of pairs in one, or on a verification `.bin`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kithface.common.names import normalize_name
from kithface.common.progress import ProgressCallback
from kithface.datasets.readers.lfw_pairs import PairList, read_pairs
from kithface.datasets.readers.record_images import RecordImageConverter
from kithface.datasets.readers.verification_bin import read_bin
from kithface.datasets.shards import Dataset
from kithface.encoders.inference import Embedder
from kithface.errors import KithfaceError, NotFoundError
from kithface.evaluation.identification import OpenSetMetrics, evaluate_open_set
from kithface.evaluation.pairs import PairAccuracy, evaluate_pairs
from kithface.evaluation.preprocessing import subsample_indices
from kithface.evaluation.verification import VerificationMetrics, evaluate_verification
from kithface.registry.registry import ModelRegistry
from kithface.store.catalog import DatasetCatalog
from kithface.workspace import Workspace


@dataclass(frozen=True)
class Evaluation:
    """A metric is None where the input does not support it."""

    version: int
    verification: VerificationMetrics | None = None
    pairs: PairAccuracy | None = None
    open_set: OpenSetMetrics | None = None


def evaluate_model(
    workspace: Workspace,
    version_or_alias: str,
    dataset_or_file: str,
    pair_list_file: Path | None,
    progress: ProgressCallback,
) -> Evaluation:
    registry = ModelRegistry(workspace)
    version = registry.resolve_version(version_or_alias)
    embedder = Embedder.for_best_device(registry.load_encoder(version))
    if dataset_or_file.lower().endswith(".bin"):
        if pair_list_file:
            raise KithfaceError("A .bin file lists its own pairs, so it takes no list of pairs.")
        return Evaluation(version, pairs=_score_bin(embedder, Path(dataset_or_file), progress))
    dataset = DatasetCatalog(workspace).get(dataset_or_file).dataset
    if pair_list_file:
        verification, pairs = score_pairs(embedder, dataset, read_pairs(pair_list_file), progress)
        return Evaluation(version, verification, pairs)
    verification, open_set = score_dataset(embedder, dataset, progress)
    return Evaluation(version, verification, open_set=open_set)


def score_dataset(
    embedder: Embedder, dataset: Dataset, progress: ProgressCallback
) -> tuple[VerificationMetrics, OpenSetMetrics | None]:
    all_labels = dataset.read_labels()
    indices = subsample_indices(all_labels)
    images, labels = (
        [record.image for record in dataset.read_records_at(indices)],
        all_labels[indices],
    )
    embeddings = embedder.embed_encoded_images(images, progress)
    return evaluate_verification(embeddings, labels), evaluate_open_set(embeddings, labels)


def score_pairs(
    embedder: Embedder, dataset: Dataset, pairs: PairList, progress: ProgressCallback
) -> tuple[VerificationMetrics, PairAccuracy]:
    """The verification metrics are over all pairs of the listed images."""
    listed_keys = {normalize_name(key): key for key in (*pairs.left, *pairs.right)}
    records = {
        key: record
        for record in dataset.read_records()
        if (key := normalize_name(record.key.rpartition(".")[0])) in listed_keys
    }
    if missing := [listed_keys[key] for key in listed_keys if key not in records]:
        raise NotFoundError(
            f"The data set lacks {len(missing)} of the listed images, such as {missing[0]}."
        )
    embeddings = embedder.embed_encoded_images([r.image for r in records.values()], progress)
    rows = {key: row for row, key in enumerate(records)}
    left, right = (
        [rows[normalize_name(key)] for key in side] for side in (pairs.left, pairs.right)
    )
    return (
        evaluate_verification(embeddings, np.array([r.label for r in records.values()])),
        evaluate_pairs(embeddings[left], embeddings[right], pairs.is_same, pairs.fold_count),
    )


def _score_bin(embedder: Embedder, file: Path, progress: ProgressCallback) -> PairAccuracy:
    images, is_same = read_bin(file)
    embeddings = embedder.embed_encoded_images(list(map(RecordImageConverter(), images)), progress)
    return evaluate_pairs(embeddings[::2], embeddings[1::2], is_same)
