"""A camera's recent runner-up scores. They contain no image and no embedding."""

from collections import defaultdict

from kithface.gallery.decision import RunnerUp

MAX_RUNNER_UPS = 2000
# Prevents a frequently seen identity from dominating the sample.
MAX_RUNNER_UPS_PER_IDENTITY = 24


class RunnerUpWindow:
    """A sliding window, keyed by decision id."""

    def __init__(self) -> None:
        self.revision = 0
        self.by_decision: dict[str, RunnerUp] = {}
        self._key_by_decision: dict[str, str] = {}
        self._decisions_by_key: defaultdict[str, list[str]] = defaultdict(list)

    @property
    def identity_count(self) -> int:
        return len(self._decisions_by_key)

    def add(self, decision_id: str, key: str, runner_up: RunnerUp) -> None:
        self.remove(decision_id)
        self.by_decision[decision_id], self._key_by_decision[decision_id] = runner_up, key
        (decision_ids := self._decisions_by_key[key]).append(decision_id)
        self.revision += 1
        if len(decision_ids) > MAX_RUNNER_UPS_PER_IDENTITY:
            self.remove(decision_ids[0])
        if len(self.by_decision) > MAX_RUNNER_UPS:
            self.remove(next(iter(self.by_decision)))

    def remove(self, decision_id: str) -> None:
        if self.by_decision.pop(decision_id, None):
            key = self._key_by_decision.pop(decision_id)
            self._decisions_by_key[key].remove(decision_id)
            if not self._decisions_by_key[key]:
                del self._decisions_by_key[key]
            self.revision += 1

    def remove_identity(self, key: str) -> None:
        for decision_id in list(self._decisions_by_key.get(key, ())):
            self.remove(decision_id)
