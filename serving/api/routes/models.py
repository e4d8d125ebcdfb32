"""The routes for model versions and training runs."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Path

from kithface import schema
from serving.actors.handle import ActorClient
from serving.actors.model_admin import ModelAdminActor
from serving.api.authorization import Admin, OperatorOrAuditor

VersionNumber = Annotated[int, Path(ge=1, lt=2**31)]


def create_model_routes(model_admin: ActorClient[ModelAdminActor]) -> APIRouter:
    router = APIRouter()

    @router.get("/models", name="listing")
    async def list_versions(_: OperatorOrAuditor) -> schema.VersionList:
        return await model_admin.call(ModelAdminActor.list_versions)

    @router.get("/models/{version}", name="lineage")
    async def trace_model(_: OperatorOrAuditor, version: VersionNumber) -> dict[str, Any]:
        """The same as `kithface audit model --json`."""
        return asdict(await model_admin.call(ModelAdminActor.trace_model, version))

    @router.post("/models/{version}/promote", name="promote")
    async def promote_version(
        principal: Admin, version: VersionNumber, body: schema.Promotion
    ) -> schema.Promoted:
        """Answers once the gallery is rebuilt and the version serves."""
        await model_admin.call(ModelAdminActor.promote, version, body.reason, principal.name)
        return schema.Promoted(version=version)

    @router.post("/rollback", name="rollback")
    async def roll_back(principal: Admin) -> schema.Promoted:
        version = await model_admin.call(ModelAdminActor.roll_back, principal.name)
        return schema.Promoted(version=version)

    @router.get("/runs", name="runs")
    async def list_runs(_: OperatorOrAuditor) -> schema.RunList:
        """The latest runs of training and onboarding."""
        return await model_admin.call(ModelAdminActor.list_runs)

    return router
