"""The result of one query."""

from dataclasses import dataclass
from typing import NamedTuple

from kithface.common.threshold_sources import ThresholdSource


class OperatingPoint(NamedTuple):
    """One camera's threshold, for an average query against an average ensemble."""

    threshold: float | None
    """None under the paper rule, which fits a threshold for each query."""
    threshold_source: ThresholdSource
    """The scores that set it. "traffic" is the camera's runner-ups plus the enrolled identities."""
    estimated_fpir: float | None
    """The FPIR at `threshold`, or None if there are no scores to estimate it from."""


class RunnerUp(NamedTuple):
    """The scores of an enrolled identity's query against the other enrolled identities."""

    score: float
    """The highest of those scores: atanh of the cosine, minus that identity's offset."""
    cohort_mean: float
    """The mean of the remaining scores, on the same scale."""
    comparison_count: int
    is_whitened: bool
    """Raw and whitened cosines are on different scales."""


@dataclass(frozen=True)
class Decision:
    key: str | None
    """The matched identity, or None for unknown."""
    score: float
    """The top identity's score, accepted or not: a cosine, or an SVM score under the paper rule."""
    threshold: float
    """The value that `score` must exceed. It depends on the gallery, the query and the ensemble.

    If a query matched only learned members, `score` and `threshold` are those of its failed
    comparison with the enrollment.
    """
    calibrated: bool
    """Whether a background contributed to the threshold."""
    learnable: bool = False
    """Whether the match is confident enough for a self-update."""
    update: str | None = None
    """The id to pass to `Gallery.undo`. Set by `Gallery.observe` if it applied an update."""
    threshold_source: ThresholdSource = "assumed"
    estimated_fpir: float | None = None
    """This and `threshold_source` are from the camera's `OperatingPoint`."""
    runner_up: RunnerUp | None = None
    """For `Matcher.add_runner_up`. Set only for a match that is far above the threshold."""

    @property
    def name(self) -> str | None:
        """`key`: a `Gallery` uses names as keys."""
        return self.key
