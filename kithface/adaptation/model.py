"""The contents of a model version. They let the next onboarding run without earlier data sets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings
from kithface.datasets.shards import Dataset
from kithface.encoders.encoder import Encoder


@dataclass(frozen=True)
class DomainState:
    name: str
    digest: str
    """The digest of the data set from which `exemplars` and `test` were sampled."""
    exemplars: Dataset
    classes: NDArray[np.int64]
    """For each label of `exemplars`, its row in the head."""
    exemplar_margin: float
    test: Dataset | None


@dataclass(frozen=True)
class ModelBundle:
    """An imported pretrained encoder has no head and no domains."""

    encoder: Encoder
    head: Embeddings | None = None
    domains: tuple[DomainState, ...] = ()

    @property
    def class_count(self) -> int:
        return 0 if self.head is None else len(self.head)

    @property
    def test_sets(self) -> dict[str, Dataset]:
        return {domain.name: domain.test for domain in self.domains if domain.test}

    def with_domain(self, head: Embeddings, domain: DomainState) -> "ModelBundle":
        """`domain` replaces an existing domain of the same name, which is an earlier revision."""
        other_domains = tuple(other for other in self.domains if other.name != domain.name)
        return ModelBundle(self.encoder, head, (*other_domains, domain))
