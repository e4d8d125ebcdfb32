"""Combines one camera's sources of impostor statistics into thresholds.

The site's own scores always set a threshold, with a margin for their sampling error, and are
blended with the assumed threshold while there are few. A background can always raise the result.
It can lower it, to the lower bound of that sampling error, only to the extent that the enrolled
identities are consistent with a sample of its population.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kithface.common.threshold_sources import ThresholdSource
from kithface.gallery.calibrated.background import BackgroundTail
from kithface.gallery.calibrated.site import CrossScores, SiteTail
from kithface.gallery.calibrated.thresholds import compute_prior_threshold
from kithface.gallery.decision import OperatingPoint
from kithface.gallery.impostors import Impostors
from kithface.gallery.tails import compute_deviate, compute_pair_rate, fisher_transform

# The assumed threshold has half the weight at this many pairs, which is about 20 identities.
ASSUMED_PAIR_COUNT = 200
# Margins in standard errors of the site's spread. The upper margin decays as traffic accumulates,
# since enrollments may not represent the camera. The lower margin requires a background.
UPPER_MARGIN, LOWER_MARGIN = 2.0, 2.0
# An additional margin, times the squared error: a few identities can all be dissimilar by chance.
SMALL_SITE_MARGIN = 8.0
# Fractions of the spread. Runner-ups are from confident matches, and underestimate the tail of a
# low-quality query.
MIN_MARGIN, MAX_MARGIN = 0.02, 0.1
# Under a whitening fitted on their own population, the identities' mean cosine is 0. The weight of
# a background falls from 1 to 0 as the upper confidence bound of that mean crosses this range.
IN_DOMAIN_MEAN, OUT_OF_DOMAIN_MEAN = 0.015, 0.035


class Comparison(NamedTuple):
    """The properties of one query and one identity that affect the threshold."""

    frame_count: int
    assumed_rate_factor: float
    """Multiplies the pair rate of the assumed threshold."""
    cohort_mean: float = 0
    """The query's mean score against the `cohort_size` other identities."""
    cohort_size: int = 0
    identity_offset: float = 0
    whitening_shift: float = 0
    """The whitened score minus the raw score, on which the assumed threshold is defined."""


@dataclass(frozen=True)
class Evidence:
    cross_scores: CrossScores
    site: SiteTail | None
    background: BackgroundTail | None
    dimensions: int
    impostors: Sequence[Impostors]

    def compute_threshold(self, pair_rate: float, comparison: Comparison) -> float:
        """Return the cosine that `pair_rate` of such impostor comparisons exceed."""
        return math.tanh(self._compute_bound(pair_rate, comparison)[0])

    def compute_assumed_threshold(self, pair_rate: float, comparison: Comparison) -> float:
        return math.tanh(self._compute_assumed_bound(pair_rate, comparison))

    def compute_operating_point(
        self, pair_rate: float, comparison: Comparison, gallery_size: int
    ) -> OperatingPoint:
        bound, source = self._compute_bound(pair_rate, comparison)
        if self.background and source == "background":
            deviate = bound / self.background.compute_spread(comparison.frame_count)
        elif self.site and source != "assumed":
            deviate = (bound - self.site.mean) / self.site.spread
        else:
            return OperatingPoint(math.tanh(bound), source, None)
        estimated_fpir = min(compute_pair_rate(deviate) * gallery_size, 1.0)
        return OperatingPoint(math.tanh(bound), source, estimated_fpir)

    def _compute_bound(
        self, pair_rate: float, comparison: Comparison
    ) -> tuple[float, ThresholdSource]:
        """Return the threshold as atanh of the cosine, and its source."""
        bound, source = self._compute_site_bound(pair_rate, comparison)
        if not (background := self.background):
            return bound, source
        deviate = compute_deviate(pair_rate)
        background_bound = min(
            background.compute_spread(comparison.frame_count) * deviate,
            max(background.max_spread * deviate, bound),
        )
        if site := self.site:
            margin = LOWER_MARGIN * site.relative_error / math.sqrt(site.repeat_count)
            lower_bound = site.mean + site.spread * deviate * (1 - margin)
            bound += self._compute_background_weight(background) * min(lower_bound - bound, 0)
        return (background_bound, "background") if background_bound >= bound else (bound, source)

    def _compute_assumed_bound(self, pair_rate: float, comparison: Comparison) -> float:
        assumed_rate = pair_rate * comparison.assumed_rate_factor
        assumed = fisher_transform(
            compute_prior_threshold(assumed_rate, self.dimensions, self.impostors)
        )
        return assumed + comparison.whitening_shift

    def _compute_site_bound(
        self, pair_rate: float, comparison: Comparison
    ) -> tuple[float, ThresholdSource]:
        assumed = self._compute_assumed_bound(pair_rate, comparison)
        if not (site := self.site):
            return assumed, "assumed"
        error = site.relative_error
        margin = (
            MIN_MARGIN + UPPER_MARGIN * error / site.repeat_count + SMALL_SITE_MARGIN * error**2
        )
        measured = (
            site.compute_query_mean(comparison.cohort_mean, comparison.cohort_size)
            + comparison.identity_offset
            + site.spread * compute_deviate(pair_rate) * (1 + min(margin, MAX_MARGIN))
        )
        weight = 1 / (1 + (site.pair_count / ASSUMED_PAIR_COUNT) ** 2) if assumed > measured else 0
        bound = measured + weight * (assumed - measured)
        if weight > 0.5:
            return bound, "assumed"
        return bound, "traffic" if site.has_traffic else "enrolled"

    def _compute_background_weight(self, background: BackgroundTail) -> float:
        pair_count = max(self.cross_scores.size * (self.cross_scores.size - 1) / 2, 1)
        standard_error = background.single_frame_spread / math.sqrt(pair_count)
        upper_mean = self.cross_scores.anchor_mean + 2 * standard_error
        weight = (OUT_OF_DOMAIN_MEAN - upper_mean) / (OUT_OF_DOMAIN_MEAN - IN_DOMAIN_MEAN)
        return min(max(weight, 0), 1)
