"""The simulated camera's embeddings, and the paper's stream protocol on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kithface import Gallery

# The default rule's constants were tuned with the first half of "regulars" enrolled.
TUNING_IDENTITY_COUNT = 79


def load_camera(shared_directory: Path) -> dict[str, np.ndarray]:
    with np.load(shared_directory / "data" / "camera-embeddings.npz") as arrays:
        return {name: arrays[name].astype(np.float32) for name in arrays}


def compute_fpir(gallery: Gallery, impostor_probes) -> float:
    return float(np.mean([gallery.identify(probe).name is not None for probe in impostor_probes]))


def compute_fnir(gallery: Gallery, probes) -> float:
    """Probe i is of the identity named str(i)."""
    names = [gallery.identify(probe).name for probe in probes]
    return float(np.mean([name != str(label) for label, name in enumerate(names)]))


def enroll_all(gallery: Gallery, sequences) -> Gallery:
    for label, sequence in enumerate(sequences):
        gallery.enroll(str(label), sequence)
    return gallery


class StreamMetrics(NamedTuple):
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Split:
    """Sequence 0 is enrolled, 1 to 8 are streamed without labels, and 9 is the test probe."""

    sequences: np.ndarray
    """Identities × 10 sequences × frames × dimensions, with the enrolled identities first."""
    enrolled_count: int

    @classmethod
    def sample(
        cls, sequences: np.ndarray, enrolled_count: int, identity_count: int, seed: int
    ) -> "Split":
        """Identities that were not used for tuning are enrolled first."""
        rng = np.random.default_rng(seed)
        held_out = TUNING_IDENTITY_COUNT + rng.permutation(len(sequences) - TUNING_IDENTITY_COUNT)
        order = np.concatenate([held_out, rng.permutation(TUNING_IDENTITY_COUNT)])
        rng.shuffle(order[enrolled_count:])
        shuffled = [rng.permutation(sequences[label]) for label in order[:identity_count]]
        return cls(np.array(shuffled), enrolled_count)

    def enroll(self, gallery: Gallery) -> Gallery:
        return enroll_all(gallery, self.sequences[: self.enrolled_count, 0, :5])

    def stream(self, gallery: Gallery, pass_count: int = 3) -> Iterator[int]:
        """Yield the step count. A step observes each identity once, and every fourth step heals."""
        for step in range(8 * pass_count):
            for sequence in self.sequences[:, 1 + step % 8]:
                gallery.observe(sequence)
            if step % 4 == 3:
                gallery.heal()
            yield step + 1

    def learn(self, gallery: Gallery, pass_count: int = 3) -> Gallery:
        for _ in self.stream(gallery, pass_count):
            pass
        return gallery

    def evaluate(self, gallery: Gallery) -> StreamMetrics:
        names = [gallery.identify(sequence).name for sequence in self.sequences[:, 9]]
        correct_count = sum(name == str(label) for label, name in enumerate(names))
        accepted_count = sum(name is not None for name in names)
        return StreamMetrics(
            precision=correct_count / max(accepted_count, 1),
            recall=correct_count / self.enrolled_count,
            f1=2 * correct_count / (self.enrolled_count + accepted_count),
        )

    def compute_oracle_cosine_f1(self) -> float:
        """Return the F1 of the cosine threshold that is best on the test probes."""
        centroids = self.sequences[: self.enrolled_count, 0, :5].sum(1)
        probes = self.sequences[:, 9].sum(1)
        cosines = probes @ centroids.T / np.linalg.norm(centroids, axis=1)
        cosines /= np.linalg.norm(probes, axis=1, keepdims=True)
        order = np.argsort(-cosines.max(axis=1))
        correct_counts = np.cumsum(cosines.argmax(axis=1)[order] == order)
        return float((2 * correct_counts / (self.enrolled_count + 1 + np.arange(len(order)))).max())
