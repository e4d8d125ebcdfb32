"""The interface of a matching rule, and the lookup of its implementations by name."""

from collections.abc import Mapping
from typing import Protocol, get_args

from kithface.common.arrays import Embeddings
from kithface.errors import KithfaceError
from kithface.gallery.calibrated.index import GalleryIndex
from kithface.gallery.calibrated.rule import CalibratedRule
from kithface.gallery.context import Context, Rule
from kithface.gallery.decision import Decision, OperatingPoint
from kithface.gallery.ensemble import Ensemble, Member
from kithface.gallery.packed import Packed


class MatchingRule(Protocol):
    """How members are fitted and queries are decided.

    A rule is stateless and modifies no argument. Its callers have validated `frames` and `key`.
    """

    def create_context(self, index: GalleryIndex, key: str, seed: int) -> Context:
        """Return what `fit_member` and `apply_update` need for `key`, which may be new."""

    def fit_member(self, frames: Embeddings, decision_id: str | None, context: Context) -> Member:
        """Return a member with all of `frames`. Equal arguments give an equal member."""

    def apply_update(
        self, ensemble: Ensemble, frames: Embeddings, decision_id: str, context: Context
    ) -> Ensemble:
        """Add a member for `frames`, and evict a learned member if `MAX_MEMBERS` is exceeded."""

    def validate_packed(self, packed: Packed) -> None:
        """Raise `KithfaceError` if this rule cannot score `packed`."""

    def decide(self, index: GalleryIndex, frames: Embeddings, camera: str | None) -> Decision:
        """Identify `frames`. An empty `index` gives unknown."""

    def compute_operating_point(self, index: GalleryIndex, camera: str | None) -> OperatingPoint:
        """Return the operating point for a query of one frame."""

    def find_rejected_updates(
        self,
        index: GalleryIndex,
        key: str,
        ensemble: Ensemble,
        cameras: Mapping[str | None, str | None],
    ) -> frozenset[str]:
        """Return the decision ids of the learned members that do not match `key`."""

    def find_stale_keys(self, index: GalleryIndex) -> list[str]:
        """Return the keys whose members must be refitted because other identities changed."""


def load_rule(name: Rule) -> MatchingRule:
    if name == "calibrated":
        return CalibratedRule()
    if name == "paper":
        # Imported on demand, because it loads scikit-learn and SciPy.
        from kithface.gallery.paper.rule import PaperRule

        return PaperRule()
    raise KithfaceError(f"rule must be one of {get_args(Rule)}, not {name!r}")
