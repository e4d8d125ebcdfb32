"""Scores the liveness of matches, with whichever model is stored."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache

from sqlalchemy import Engine

from kithface.store.liveness import get_liveness_digest, read_liveness_model
from kithface.vision.crops import Image
from kithface.vision.liveness import LivenessModel


class LivenessChecker:
    """A model that is set while the service runs is used from the next query on."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._load_model = lru_cache(1)(lambda _: LivenessModel(read_liveness_model(engine)))

    async def score_all(self, inputs_by_person: Sequence[Sequence[Image]]) -> list[float | None]:
        """Takes each person's model inputs. Without any, or without a model, the score is None."""
        if not (any(inputs_by_person) and (digest := get_liveness_digest(self._engine))):
            return [None] * len(inputs_by_person)
        return await asyncio.to_thread(
            lambda: [
                self._load_model(digest).predict_live_probability(inputs) if inputs else None
                for inputs in inputs_by_person
            ]
        )
