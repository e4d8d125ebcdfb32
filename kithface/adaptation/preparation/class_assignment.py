"""Assigns each identity of a data set to a class of the model's head, or to the test set."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kithface.adaptation.executor import Executor
from kithface.adaptation.model import DomainState, ModelBundle
from kithface.adaptation.plan import HELD_OUT
from kithface.adaptation.preparation.exemplars import compute_default_margin, select_exemplars
from kithface.adaptation.preparation.holdout import sample_test_indices, select_test_identities
from kithface.adaptation.preparation.overlap import NO_MATCH, find_overlap
from kithface.adaptation.preparation.prototypes import ClassStatistics, compute_class_statistics
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import Dataset, NamedDataset
from kithface.errors import KithfaceError


@dataclass(frozen=True)
class ClassAssignment:
    named_dataset: NamedDataset
    classes: NDArray[np.int64]
    """For each label, a row of the head, or `HELD_OUT`."""
    new_class_labels: NDArray[np.int64]
    """The labels whose classes extend the head, in order."""

    @property
    def merged_count(self) -> int:
        """The number of identities that were assigned to an existing class."""
        return int((self.classes != HELD_OUT).sum()) - len(self.new_class_labels)


def assign_classes(
    named_dataset: NamedDataset,
    model: ModelBundle,
    test_fraction: float,
    executor: Executor,
    reuse_classes: bool = True,
) -> ClassAssignment:
    name, dataset = named_dataset
    identities = dataset.read_identities()
    matches = _match_existing_classes(dataset, model, executor)
    was_trained = (matches != NO_MATCH) & (matches < model.class_count)
    was_tested = matches >= model.class_count
    is_held_out = select_test_identities(
        identities, np.bincount(dataset.read_labels()), was_trained, was_tested, test_fraction
    )
    if (~is_held_out).sum() < 2:
        raise KithfaceError(
            f"{name!r} has too few people: {len(identities)}, of whom {is_held_out.sum()} are "
            "held out for testing. Training needs at least two others."
        )
    classes = np.where(was_trained & reuse_classes, matches, HELD_OUT)
    new_class_labels = np.flatnonzero(~is_held_out & (classes == HELD_OUT))
    classes[new_class_labels] = model.class_count + np.arange(len(new_class_labels))
    return ClassAssignment(named_dataset, classes, new_class_labels)


def store_domain_state(
    assignment: ClassAssignment,
    statistics: ClassStatistics,
    margin: float | None,
    output_directory: StoragePath,
    executor: Executor,
) -> DomainState:
    """Writes the domain's exemplars and test set under `output_directory`."""
    name, dataset = assignment.named_dataset
    margin = compute_default_margin(statistics) if margin is None else margin
    is_held_out = assignment.classes == HELD_OUT
    exemplar_indices = select_exemplars(dataset, statistics, margin, executor)[~is_held_out]
    exemplars = dataset.write_subset(np.sort(exemplar_indices), output_directory / "exemplars")
    test_set = None
    if is_held_out.any():
        test_indices = sample_test_indices(dataset.read_labels(), is_held_out)
        test_set = dataset.write_subset(test_indices, output_directory / "test")
    classes = assignment.classes[~is_held_out]
    return DomainState(name, dataset.digest, exemplars, classes, margin, test_set)


def _match_existing_classes(
    dataset: Dataset, model: ModelBundle, executor: Executor
) -> NDArray[np.int64]:
    """Indices from `model.class_count` on denote identities of the model's test sets."""
    if model.head is None:
        return np.full(len(dataset.read_identities()), NO_MATCH)
    class_names = np.full(model.class_count, "", object)
    for domain in model.domains:
        class_names[domain.classes] = domain.exemplars.read_identities()
    test_sets = model.test_sets.values()
    centroids, *test_centroids = (
        compute_class_statistics(subset, model.encoder, executor).centroids
        for subset in (dataset, *test_sets)
    )
    test_names = [name for test_set in test_sets for name in test_set.read_identities()]
    return find_overlap(
        centroids,
        dataset.read_identities(),
        np.concatenate([model.head, *test_centroids]),
        [*class_names, *test_names],
    )
