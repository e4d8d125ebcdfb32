"""The route that gives each camera's threshold."""

from fastapi import APIRouter

from kithface.schema import ThresholdList
from serving.api.authorization import OperatorOrAuditor
from serving.matcher.dependencies import ApiDependencies
from serving.matcher.gallery_reads import list_camera_thresholds


def create_threshold_routes(dependencies: ApiDependencies) -> APIRouter:
    router = APIRouter()

    @router.get("/thresholds")
    async def list_thresholds(_: OperatorOrAuditor, camera: str | None = None) -> ThresholdList:
        """Each camera's threshold, its source and its estimated FPIR, or only `camera`'s."""
        thresholds = list_camera_thresholds(dependencies.engine, dependencies.gallery_cache, camera)
        return ThresholdList(thresholds=thresholds)

    return router
