"""A complete gallery in one process: every ensemble, and one matcher."""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from types import MappingProxyType

from numpy.typing import ArrayLike

from kithface.errors import KithfaceError, NotFoundError
from kithface.gallery import updates
from kithface.gallery.context import Rule
from kithface.gallery.decision import Decision, OperatingPoint
from kithface.gallery.ensemble import Ensemble
from kithface.gallery.matcher import BackgroundSequences, Matcher


class Gallery:
    """Identifies enrolled people from sequences of embeddings, and rejects everyone else.

    A sequence is an array of frames × dimensions. The arguments are those of `Matcher`.
    """

    def __init__(
        self,
        background: BackgroundSequences | None = None,
        fpir: float = 0.01,
        seed: int = 0,
        *,
        rule: Rule = "calibrated",
    ) -> None:
        self._matcher = Matcher(background, fpir, seed, rule=rule)
        self._ensembles: dict[str, Ensemble] = {}
        self._update_count = 0

    @property
    def ensembles(self) -> Mapping[str, Ensemble]:
        """A read-only view of every ensemble, by name."""
        return MappingProxyType(self._ensembles)

    def enroll(self, name: str, sequence: ArrayLike) -> None:
        """Add a person, or add labeled frames to a person who is already enrolled."""
        if not isinstance(name, str) or not name:
            raise KithfaceError(f"name must be a non-empty string, not {name!r}")
        context = self._matcher.context(name)
        self._store_ensemble(name, updates.enroll(self._ensembles.get(name), sequence, context))
        self._refit_stale_ensembles()

    def identify(self, sequence: ArrayLike) -> Decision:
        """Identify `sequence` without modifying the gallery."""
        return self._matcher.decide(sequence)

    def observe(self, sequence: ArrayLike) -> Decision:
        """Identify `sequence`, record its runner-up, and apply an update if it is learnable."""
        decision = self._matcher.decide(sequence)
        if decision.key is None:
            return decision
        update_id = self.teach(decision.key, sequence) if decision.learnable else None
        if decision.runner_up:
            decision_id = update_id or uuid.uuid4().hex
            self._matcher.add_runner_up(decision_id, decision.key, decision.runner_up)
        return replace(decision, update=update_id)

    def compute_operating_point(self) -> OperatingPoint:
        """Return the current threshold, its source and its estimated FPIR."""
        return self._matcher.compute_operating_point()

    def teach(self, name: str, sequence: ArrayLike) -> str | None:
        """Update `name` without matching. Return the update id, or None if it was redundant."""
        self._update_count += 1
        update_id = str(self._update_count)
        ensemble = updates.learn(
            self._get_ensemble(name), sequence, update_id, self._matcher.context(name)
        )
        self._store_ensemble(name, ensemble)
        return update_id if update_id in ensemble.decisions else None

    def undo(self, update: str) -> None:
        """Revert one update. Earlier and later updates are kept."""
        for name, ensemble in self._ensembles.items():
            if update in ensemble.decisions:
                self._matcher.remove_runner_up(update)
                return self._store_ensemble(name, updates.undo(ensemble, update))
        raise NotFoundError(f"the gallery has no update {update!r}: it may have been removed")

    def heal(self) -> list[str]:
        """Remove the updates that no longer match their own identity, and return their ids."""
        rejected_ids_by_name = {
            name: self._matcher.review(name, ensemble) for name, ensemble in self._ensembles.items()
        }
        for name, rejected_ids in rejected_ids_by_name.items():
            self._store_ensemble(name, updates.heal(self._ensembles[name], rejected_ids))
        return sorted(chain.from_iterable(rejected_ids_by_name.values()), key=int)

    def forget(self, name: str) -> None:
        """Erase a person, and all state derived from their frames."""
        self._get_ensemble(name)
        del self._ensembles[name]
        self._matcher.remove(name)
        self._refit_stale_ensembles()

    def _get_ensemble(self, name: str) -> Ensemble:
        if name not in self._ensembles:
            raise NotFoundError(f"no person named {name!r} is enrolled")
        return self._ensembles[name]

    def _store_ensemble(self, name: str, ensemble: Ensemble) -> None:
        if ensemble is not self._ensembles.get(name):
            self._matcher.put(name, ensemble.packed())
            self._ensembles[name] = ensemble

    def _refit_stale_ensembles(self) -> None:
        for name in self._matcher.stale():
            ensemble = updates.refit(self._ensembles[name], self._matcher.context(name))
            self._store_ensemble(name, ensemble)
