"""The promotion gate: a gain on the new domain, and no regression on the earlier domains."""

from collections.abc import Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike

from kithface.evaluation.all_pairs import compute_true_accept_rates, count_pairs
from kithface.evaluation.bootstrap import (
    Interval,
    compute_confidence_interval,
    list_supported_rates,
)
from kithface.evaluation.preprocessing import (
    MIN_IDENTITIES,
    find_identities_with_pairs,
    preprocess_embeddings,
)

MIN_FAR = 0.001
"""At lower rates, a few similar identities determine the threshold and so the gate's result."""
_NOT_MEASURED_MESSAGE = (
    f"could not be measured: it requires at least {MIN_IDENTITIES} test people with 2 images each."
)


@dataclass(frozen=True)
class TarComparison:
    """Two models' TAR on the same images."""

    far: float
    people: int
    before: float
    after: float
    change: float
    interval: Interval
    """The 95% confidence interval of `change`."""


@dataclass(frozen=True)
class GateResult:
    passed: bool
    reasons: list[str]
    """One sentence for each condition that was not met."""


def compare_models(
    before_features: ArrayLike, after_features: ArrayLike, labels: ArrayLike, seed: int = 0
) -> TarComparison | None:
    """Compare by a paired bootstrap. Return None if there are too few identities."""
    before_vectors, dense_labels = preprocess_embeddings(before_features, labels, seed)
    after_vectors, _ = preprocess_embeddings(after_features, labels, seed)
    if len(find_identities_with_pairs(dense_labels)) < MIN_IDENTITIES:
        return None
    _, impostor_count = count_pairs(dense_labels)
    far = max(MIN_FAR, float(list_supported_rates(impostor_count)[-1]))
    [before] = compute_true_accept_rates(before_vectors, dense_labels, [far], seed)
    [after] = compute_true_accept_rates(after_vectors, dense_labels, [far], seed)
    change = after - before
    return TarComparison(
        far=far,
        people=int(dense_labels.max()) + 1,
        before=float(before[0]),
        after=float(after[0]),
        change=float(change[0]),
        interval=compute_confidence_interval(change),
    )


def evaluate_gate(
    target: TarComparison | None,
    earlier: Mapping[str, TarComparison | None],
    tolerance: float = 0.02,
) -> GateResult:
    """`tolerance` is the TAR that an earlier domain may lose. A comparison of None fails."""
    reasons = []
    if target is None:
        reasons.append(f"The new domain {_NOT_MEASURED_MESSAGE}")
    elif not target.interval[0] > 0:
        reasons.append(f"The new domain shows no clear gain: {_format_comparison(target)}.")
    reasons += check_regressions(earlier, tolerance).reasons
    return GateResult(not reasons, reasons)


def check_regressions(earlier: Mapping[str, TarComparison | None], tolerance: float) -> GateResult:
    reasons = []
    for name, comparison in earlier.items():
        if comparison is None:
            reasons.append(f"The earlier domain '{name}' {_NOT_MEASURED_MESSAGE}")
        # Rounding prevents a loss equal to `tolerance` from failing by floating-point error.
        elif not round(comparison.change + tolerance, 9) >= 0:
            reasons.append(
                f"The earlier domain '{name}' lost more than {100 * tolerance:g} points: "
                f"{_format_comparison(comparison)}."
            )
    return GateResult(not reasons, reasons)


def _format_comparison(comparison: TarComparison) -> str:
    low, high = comparison.interval
    return (
        f"TAR at FAR {comparison.far:g} went from {comparison.before:.1%} to "
        f"{comparison.after:.1%} (95% interval of the change: {100 * low:+.1f} to "
        f"{100 * high:+.1f} points)"
    )
