"""The routes that identify faces and give the service's status."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile

from kithface import schema
from kithface.common.names import validate_name
from serving.api.authorization import AnyRole, CameraOrOperator
from serving.api.routes.common import Flag
from serving.matcher.dependencies import ApiDependencies


def create_identify_routes(dependencies: ApiDependencies) -> APIRouter:
    router = APIRouter()

    @router.get("/status", name="status")
    async def get_status(principal: AnyRole) -> schema.Status:
        cache = dependencies.gallery_cache
        return schema.Status(
            people=len(cache.get_synced_matcher()),
            model=cache.model.version,
            reviewers=dependencies.workspace.config.reviewers,
            caller=principal.name,
            role=principal.role,
        )

    @router.post("/identify", name="identify")
    async def identify_file(
        _: CameraOrOperator,
        file: UploadFile,
        aligned: Flag = False,
        learn: Flag = False,
        camera: Annotated[str | None, Form()] = None,
    ) -> schema.Identification:
        """A result for each face in a photo, the largest first, or each tracklet in a video."""
        camera_name = validate_name(camera) if camera else None
        results = await dependencies.identification.identify_file(
            await file.read(), aligned=aligned, camera_name=camera_name, learn=learn
        )
        return schema.Identification(results=results)

    return router
