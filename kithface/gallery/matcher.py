"""The read side of a gallery. It identifies queries against packed ensembles."""

from collections.abc import Iterable, Mapping, Sequence

from numpy.typing import ArrayLike

from kithface.errors import KithfaceError, NotFoundError
from kithface.gallery.calibrated import enrollment_checks
from kithface.gallery.calibrated.index import GalleryIndex
from kithface.gallery.context import Context, Rule
from kithface.gallery.decision import Decision, OperatingPoint, RunnerUp
from kithface.gallery.ensemble import Ensemble
from kithface.gallery.impostors import Impostors
from kithface.gallery.packed import Packed
from kithface.gallery.rules import load_rule
from kithface.gallery.validation import check_dimensions, validate_sequence, validate_sequences

BackgroundSequences = Iterable[ArrayLike]


class Matcher:
    """Decisions depend on the arguments and the stored ensembles, not on the order of `put` calls.

    Args:
        background: One sequence for each of some people who are not enrolled. Fewer than 20 are
            ignored. It refines the threshold estimated from the enrolled identities' scores.
        fpir: The target fraction of impostor queries that are accepted. Lowering it rejects more
            queries of enrolled people.
        seed: Seeds the sampling of a large background, and of the paper rule's negatives.
        rule: "paper" selects OSDe-SVM as published, which ignores backgrounds and `fpir`.
        cameras: Backgrounds by camera name. Any other camera uses `background`.
        impostors: Impostor score distributions measured with this encoder. They raise the
            assumed threshold for a weak encoder.

    `put`, `remove`, `add_runner_up` and `remove_runner_up` need exclusive access. The other methods
    may run concurrently. The first of them after a write recomputes cached statistics, and may
    refit a background; concurrent calls can repeat that work, with the same result.
    """

    def __init__(
        self,
        background: BackgroundSequences | None = None,
        fpir: float = 0.01,
        seed: int = 0,
        *,
        rule: Rule = "calibrated",
        cameras: Mapping[str, BackgroundSequences] | None = None,
        impostors: Sequence[Impostors] = (),
    ) -> None:
        if not 0 < fpir < 1:
            raise KithfaceError(f"fpir must be between 0 and 1, such as 0.01, not {fpir}")
        if seed < 0:
            raise KithfaceError(f"seed must be non-negative, not {seed}")
        self._rule, self._seed = load_rule(rule), seed
        backgrounds, dimensions = {}, None
        default_entry = (None, () if background is None else background)
        for camera, sequences in (default_entry, *(cameras or {}).items()):
            backgrounds[camera] = validate_sequences(sequences, dimensions)
            if backgrounds[camera]:
                dimensions = backgrounds[camera][0].shape[1]
        self._index = GalleryIndex(backgrounds, fpir, seed, impostors)

    def __len__(self) -> int:
        return len(self._index.ensembles)

    def __contains__(self, key: str) -> bool:
        return key in self._index.ensembles

    @property
    def dimensions(self) -> int | None:
        """The embedding size, or None until a background or an identity determines it."""
        return self._index.dimensions

    def put(self, key: str, packed: Packed) -> None:
        """Add or replace an identity."""
        check_dimensions(len(packed.centre), self.dimensions)
        self._rule.validate_packed(packed)
        self._index.put(key, packed)

    def remove(self, key: str) -> None:
        """Remove an identity. An unknown `key` is ignored, so the call is idempotent."""
        if key in self:
            self._index.remove(key)

    def add_runner_up(
        self, decision_id: str, key: str, runner_up: RunnerUp, camera: str | None = None
    ) -> None:
        """Add a decision's `runner_up` to the scores that set the threshold of `camera`."""
        if key in self:
            self._index.add_runner_up(decision_id, key, runner_up, camera)

    def remove_runner_up(self, decision_id: str, camera: str | None = None) -> None:
        """Remove the runner-up of an incorrect match. An unknown `decision_id` is ignored."""
        self._index.remove_runner_up(decision_id, camera)

    def decide(self, sequence: ArrayLike, camera: str | None = None) -> Decision:
        return self._rule.decide(self._index, validate_sequence(sequence, self.dimensions), camera)

    def compute_operating_point(self, camera: str | None = None) -> OperatingPoint:
        """For a query of one frame. An empty gallery gives the threshold of its first identity."""
        return self._rule.compute_operating_point(self._index, camera)

    def duplicate(self, sequence: ArrayLike) -> str | None:
        """Return the key of an identity that `sequence` almost certainly shows, or None."""
        frames = validate_sequence(sequence, self.dimensions)
        if not self._index.ensembles:
            return None
        return enrollment_checks.find_duplicate(self._index.create_scoring(None), frames)

    def find_mismatches(
        self, key: str, ensemble: Ensemble, sequences: Iterable[ArrayLike]
    ) -> list[int]:
        """Return the indices of the `sequences` that do not match the enrollment of `key`."""
        self._check_identity(key, ensemble)
        return enrollment_checks.find_mismatches(
            self._index.create_scoring(None),
            key,
            ensemble.labelled,
            validate_sequences(sequences, self.dimensions),
        )

    def review(
        self, key: str, ensemble: Ensemble, cameras: Mapping[str | None, str | None] | None = None
    ) -> frozenset[str]:
        """Return the ids of the updates that no longer match `key`, to pass to `heal`.

        `cameras` maps an update id to the camera whose threshold that update must pass.
        """
        self._check_identity(key, ensemble)
        return self._rule.find_rejected_updates(self._index, key, ensemble, cameras or {})

    def context(self, key: str) -> Context:
        """Return the context for fitting the members of `key`, which may be a new key."""
        return self._rule.create_context(self._index, key, self._seed)

    def stale(self) -> list[str]:
        """Return the keys to `refit`: their SVMs used a removed identity, or too few negatives.

        Under the default rule the list is always empty.
        """
        return self._rule.find_stale_keys(self._index)

    def _check_identity(self, key: str, ensemble: Ensemble) -> None:
        if key not in self:
            raise NotFoundError(f"the matcher has no identity {key!r}")
        check_dimensions(ensemble.dimensions, self.dimensions)
