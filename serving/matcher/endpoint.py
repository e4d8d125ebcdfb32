"""The methods of a matcher replica that other processes call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from kithface.store.serving_model import ServingModel
from serving.messages import ObservationUpdate

if TYPE_CHECKING:
    from serving.matcher.dependencies import ApiDependencies


class MatcherEndpoint:
    def __init__(self, dependencies: ApiDependencies) -> None:
        self._dependencies = dependencies

    async def get_serving_model(self) -> ServingModel:
        return self._dependencies.gallery_cache.get_serving_model()

    async def expire_records(self) -> None:
        await self._dependencies.gallery_writes.expire()

    async def identify_tracklets(
        self, camera_name: str, updates: Sequence[ObservationUpdate], model_version: int
    ) -> dict[str, str | None]:
        """Returns the matched person's id, or None, by the id of each update that was decided."""
        return await self._dependencies.identification.identify_tracklets(
            camera_name, updates, model_version
        )
