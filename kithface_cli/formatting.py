"""Formats the results that several commands print."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict, is_dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from kithface.common.timestamps import format_utc

if TYPE_CHECKING:
    from kithface.audit.types import DecisionTrace, ModelTrace
    from kithface.gallery import OperatingPoint
    from kithface.registry.types import Lineage
    from kithface.schema import Answer, Threshold


def convert_for_json(value: Any) -> object:
    """The `default` of `json.dumps`, for dataclasses, stored times and pydantic models."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return format_utc(value) if isinstance(value, datetime) else value.model_dump(mode="json")


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def format_name(decision: Answer | DecisionTrace) -> str:
    return decision.name or ("(forgotten)" if decision.person else "(unknown)")


def format_threshold(point: OperatingPoint | Threshold | DecisionTrace) -> tuple[str, str, str]:
    return (
        "-" if point.threshold is None else f"{point.threshold:.3f}",
        point.threshold_source or "-",
        "-" if point.estimated_fpir is None else f"{point.estimated_fpir:.2%}",
    )


def format_registration(version: int, is_champion: bool) -> str:
    return f"Registered version {version}{', the champion' * is_champion}."


def format_model_trace(trace: ModelTrace) -> str:
    chain = [*reversed(trace.ancestors), trace]
    settings = [f"{key}={value}" for key, value in trace.settings.items() if value is not None]
    rows = [
        ("Lineage", " -> ".join(f"{model.version} ({model.method})" for model in chain)),
        ("Created", trace.created_at),
        ("Space", trace.space),
        *(
            (d.role.title(), f"{d.name}: {d.images} images, {d.identities} people, {d.digest}")
            for d in trace.datasets
        ),
        ("Settings", f"\n{' ' * 12}".join(textwrap.wrap(", ".join(settings), 80))),
        *(("Exemplars", f"{e.domain}: {e.images}, {e.digest}") for e in trace.exemplars),
        ("Software", ", ".join(f"{name} {version}" for name, version in trace.packages.items())),
        ("Code", trace.code),
        *(("Promoted", f"{p.at}, by {p.by}: {p.reason}") for p in trace.promotions),
        *(("Served", f"{p['from']} to {p['until'] or 'now'}") for p in trace.served),
        ("MLflow run", trace.mlflow_run_id),
    ]
    header = ("Version", f"{trace.version}{' (champion)' * trace.champion}")
    return f"{format_table(header, rows)}\n\n{format_gate_results(trace)}".rstrip()


def format_gate_results(lineage: Lineage) -> str:
    if lineage.gate is None:
        rows = [
            (domain, metrics.people, far, f"{tar:.1%}")
            for domain, metrics in lineage.results.items()
            for far, tar in metrics.tar_at_far.items()
        ]
        return format_table(("Domain", "Test people", "FAR", "TAR"), rows) if rows else ""
    comparison_rows = [
        (
            domain,
            comparison.people,
            comparison.far,
            f"{comparison.before:.1%}",
            f"{comparison.after:.1%}",
            "{:+.1f} to {:+.1f}".format(*(100 * bound for bound in comparison.interval)),
        )
        for domain, comparison in lineage.comparisons.items()
        if comparison
    ]
    header = ("Domain", "Test people", "FAR", "TAR before", "TAR after", "Change (95%)")
    summary = "It passed the gate." if lineage.gate.passed else "It did not pass the gate."
    return "\n".join([format_table(header, comparison_rows), summary, *lineage.gate.reasons])
