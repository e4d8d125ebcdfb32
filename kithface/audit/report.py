"""A self-contained HTML report on one version, or on two side by side. It holds no face."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jinja2
import numpy as np

from kithface.adaptation.feature_cache import (
    list_missing_feature_files,
    load_all_features,
)
from kithface.audit.trace import trace_model
from kithface.audit.types import ModelTrace
from kithface.common.names import normalize_name
from kithface.common.progress import ProgressCallback
from kithface.datasets.shards import Dataset
from kithface.encoders.encoder import Encoder
from kithface.encoders.inference import Embedder
from kithface.errors import KithfaceError
from kithface.evaluation.all_pairs import count_pairs
from kithface.evaluation.bootstrap import list_supported_rates
from kithface.evaluation.roc import GroupRates, PairScores
from kithface.registry.registry import ModelRegistry
from kithface.registry.types import ModelVersion
from kithface.workspace import Workspace

Groups = Mapping[str, set[str]]


@dataclass
class _DomainMetrics:
    """One test set's measurements, each by version."""

    name: str
    test: Dataset
    far: str
    labels_by_group: dict[str, list[int]]
    tars: dict[int, float] = field(default_factory=dict)
    curves: dict[int, list[tuple[float, float]]] = field(default_factory=dict)
    group_rates: dict[int, dict[str, GroupRates]] = field(default_factory=dict)

    @property
    def decade_count(self) -> int:
        return math.ceil(-math.log10(min(curve[0][0] for curve in self.curves.values())))


class _GraphNode(NamedTuple):
    model: ModelVersion
    column: int
    row: int


def render_report(
    workspace: Workspace, versions: Sequence[int], groups: Groups, progress: ProgressCallback
) -> str:
    """Every ancestor is measured too, on the same test identities."""
    registry = ModelRegistry(workspace)
    traces = [trace_model(workspace, str(version)) for version in versions]
    test_sets: dict[str, Dataset] = {}
    for version in sorted(versions):
        test_sets |= registry.load_model(version).test_sets
    domains = [d for name, test in test_sets.items() if (d := _create_domain(name, test, groups))]
    if groups and not any(domain.labels_by_group for domain in domains):
        raise KithfaceError("Nobody in the list of groups is among these versions' test people.")
    nodes = _layout_lineage_graph(traces)
    for index, version in enumerate(nodes):
        progress("Measuring versions", index, len(nodes))
        encoder = registry.load_encoder(version)
        for domain in domains:
            scores, far = _score_pairs(encoder, domain.test), float(domain.far)
            domain.tars[version] = scores.compute_tar(far)
            if version in versions:
                domain.curves[version] = scores.compute_roc_curve()
                domain.group_rates[version] = {
                    group: scores.compute_group_rates(labels, far)
                    for group, labels in domain.labels_by_group.items()
                }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kithface.audit", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("report.html").render(
        traces=traces, versions=list(versions), nodes=nodes, domains=domains, log=math.log10
    )


def _create_domain(name: str, test: Dataset, groups: Groups) -> _DomainMetrics | None:
    """None if `test` has too few pairs for any FAR."""
    genuine_count, impostor_count = count_pairs(test.read_labels().astype(np.intp))
    if not genuine_count or not (fars := list_supported_rates(impostor_count)[:3]):
        return None
    keys = [normalize_name(identity) for identity in test.read_identities()]
    labels_by_group = {
        group: labels
        for group, member_keys in groups.items()
        if (labels := [label for label, key in enumerate(keys) if key in member_keys])
    }
    return _DomainMetrics(name, test, fars[-1], labels_by_group)


def _score_pairs(encoder: Encoder, test: Dataset) -> PairScores:
    if files := list_missing_feature_files(encoder.space, test):
        embedder = Embedder.for_best_device(encoder)
        for file in files:
            file.write(embedder)
    return PairScores(load_all_features(encoder.space, test), test.read_labels().astype(np.intp))


def _layout_lineage_graph(traces: Sequence[ModelTrace]) -> dict[int, _GraphNode]:
    """The versions and their ancestors, by version number."""
    nodes: dict[int, _GraphNode] = {}
    for row, trace in enumerate(traces):
        for column, model in enumerate([*reversed(trace.ancestors), trace]):
            is_occupied = any(node.column == column for node in nodes.values())
            nodes.setdefault(model.version, _GraphNode(model, column, row if is_occupied else 0))
    return dict(sorted(nodes.items()))
