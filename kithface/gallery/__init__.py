"""Open-set identification on embeddings, based on OSDe-SVM. It needs neither PyTorch nor Ray.

`Gallery` does everything in one process. A service separates writes from reads: one writer for each
identity stores its `Ensemble` and changes it with pure functions, and any number of `Matcher`
replicas identify queries against the `Packed` form:

    ensemble = enroll(None, frames, matcher.context(key))
    matcher.put(key, ensemble.packed())

    decision = matcher.decide(sequence)
    if decision.runner_up:
        matcher.add_runner_up(decision_id, decision.key, decision.runner_up)
    if decision.learnable:
        ensemble = learn(ensemble, sequence, decision_id, matcher.context(decision.key))

    ensemble = undo(ensemble, decision_id)
    ensemble = heal(ensemble, matcher.review(key, ensemble))

`rules.MatchingRule` has two implementations. Under the default, `calibrated`, an ensemble depends
only on its own frames: `Context()` can replace `matcher.context(key)`, erasing an identity is
`matcher.remove`, and a new background needs only a new matcher with the same packed ensembles.
Under `paper`, members are fitted against other identities, so after an enrollment or a removal,
`refit` each key in `matcher.stale()`.
"""

from kithface.gallery.context import Context, Rule
from kithface.gallery.decision import Decision, OperatingPoint
from kithface.gallery.ensemble import Ensemble, Member
from kithface.gallery.gallery import Gallery
from kithface.gallery.impostors import Impostors
from kithface.gallery.matcher import Matcher
from kithface.gallery.packed import Packed
from kithface.gallery.updates import enroll, heal, learn, refit, undo

__all__ = [
    "Context",
    "Decision",
    "Ensemble",
    "Gallery",
    "Impostors",
    "Matcher",
    "Member",
    "OperatingPoint",
    "Packed",
    "Rule",
    "enroll",
    "heal",
    "learn",
    "refit",
    "undo",
]
