"""The write side of a gallery: pure functions from an ensemble to an ensemble.

If nothing changes, the same object is returned, so `is` tells whether to store the result.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from kithface.common.arrays import subsample_evenly
from kithface.gallery.context import Context
from kithface.gallery.ensemble import Ensemble
from kithface.gallery.rules import load_rule
from kithface.gallery.validation import validate_sequence

MAX_LABELED_FRAMES = 256


def enroll(ensemble: Ensemble | None, sequence: ArrayLike, context: Context) -> Ensemble:
    """Create an ensemble from labeled frames, or add them to the labeled member of `ensemble`."""
    frames = validate_sequence(sequence, ensemble.dimensions if ensemble else None)
    frames = subsample_evenly(frames, MAX_LABELED_FRAMES)
    if ensemble:
        frames = np.concatenate([ensemble.labelled.frames, frames])
        frames = subsample_evenly(frames, MAX_LABELED_FRAMES)
    labeled = load_rule(context.rule).fit_member(frames, None, context)
    return Ensemble(labeled, ensemble.learned if ensemble else ())


def learn(ensemble: Ensemble, sequence: ArrayLike, decision: str, context: Context) -> Ensemble:
    """Add a member for a sequence whose decision was learnable. Idempotent for each `decision`."""
    frames = validate_sequence(sequence, ensemble.dimensions)
    if decision in ensemble.decisions:
        return ensemble
    return load_rule(context.rule).apply_update(ensemble, frames, decision, context)


def undo(ensemble: Ensemble, decision: str) -> Ensemble:
    """Remove the member that `decision` added, if `ensemble` still contains it."""
    return heal(ensemble, [decision])


def heal(ensemble: Ensemble, doubted: Collection[str]) -> Ensemble:
    """Remove the updates in `doubted`, from `Matcher.review`. Unknown ids are ignored."""
    kept = tuple(member for member in ensemble.learned if member.decision not in doubted)
    return ensemble if len(kept) == len(ensemble.learned) else Ensemble(ensemble.labelled, kept)


def refit(ensemble: Ensemble, context: Context) -> Ensemble:
    """Refit every member from its frames: for a key in `Matcher.stale`, or to change the rule."""
    rule = load_rule(context.rule)
    labeled, *learned = (
        rule.fit_member(member.frames, member.decision, context) for member in ensemble.members
    )
    return Ensemble(labeled, tuple(learned))
