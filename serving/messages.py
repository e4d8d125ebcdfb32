"""What the encoder and the cameras send to the matcher."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from kithface.common.arrays import Embeddings
from kithface.errors import KithfaceError

if TYPE_CHECKING:
    from kithface.vision.crops import Image
    from kithface.vision.detect import Box


@dataclass(frozen=True)
class RejectedFile:
    index: int
    error: KithfaceError


@dataclass(frozen=True, kw_only=True)
class FaceObservation:
    """One person: a face in a photo, or a tracklet in a video."""

    box: Box | None
    """None for an aligned crop."""
    embeddings: Embeddings
    crops: Sequence[bytes]
    """One JPEG for each embedding, or none if the quality is too low to update or enroll."""
    is_update_eligible: bool
    path: Sequence[tuple[float, Box]] = ()
    is_tentative: bool = False
    """Too short and poor to record if the answer is unknown."""
    review_face: bytes | None = None
    """The crop to show a reviewer, if it is a match."""
    liveness_inputs: Sequence[Image] = ()
    """The liveness model's inputs. They are scored only for a match."""

    def overlaps(self, other: FaceObservation) -> bool:
        """In time. The faces of one photo all do."""
        if not (self.path and other.path):
            return True
        return self.path[0][0] <= other.path[-1][0] and other.path[0][0] <= self.path[-1][0]


@dataclass(frozen=True, kw_only=True)
class ObservationUpdate:
    """The current state of a camera's tracklet. Later updates of it have the same id."""

    id: str
    observation: FaceObservation
    first_seen: datetime
    last_seen: datetime
    final: bool
