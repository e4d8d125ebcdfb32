"""The routes that enrol, show, export and erase people."""

import asyncio
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Form, Path, Query, UploadFile

from kithface import schema
from kithface.common.timestamps import to_naive_utc
from kithface.errors import TooLargeError
from kithface.operations import person_export
from kithface.store.people import EnrollmentMetadata, PersonRepository
from kithface.store.person_records import get_crop, read_profile
from serving.api.authorization import Admin, Operator, OperatorOrAuditor
from serving.api.routes.common import Flag, JpegResponse, NoStoreResponse
from serving.encoder.client import UploadedFile
from serving.matcher.background_faces import find_background_faces
from serving.matcher.dependencies import ApiDependencies
from serving.matcher.gallery_reads import search_people

MAX_PHOTOS = 200

Name = Annotated[str, Form(description="It goes in the body, which proxies do not log.")]


class _ZipResponse(NoStoreResponse):
    media_type = "application/zip"


def create_people_routes(dependencies: ApiDependencies) -> APIRouter:
    engine, gallery_writes = dependencies.engine, dependencies.gallery_writes
    router, people = APIRouter(), PersonRepository(engine)

    @router.get("/people", name="listing")
    async def list_people(
        _: OperatorOrAuditor, search: str = "", limit: Annotated[int | None, Query(ge=1)] = None
    ) -> schema.PeopleList:
        return search_people(dependencies.gallery_cache, search, limit)

    @router.post("/people", name="enroll")
    async def enroll_person(
        principal: Operator,
        name: Name,
        files: list[UploadFile],
        basis: Annotated[str | None, Form(max_length=1000, description="Such as consent.")] = None,
        expires: Annotated[datetime | None, Form(description="Without a zone, in UTC.")] = None,
        aligned: Flag = False,
        allow_duplicate: Flag = False,
        allow_mismatch: Flag = False,
    ) -> schema.Enrolment:
        """Enrols a person, from photos or clips, or adds to one who has this name."""
        if len(files) > MAX_PHOTOS:
            raise TooLargeError(
                f"An enrolment takes at most {MAX_PHOTOS} photos, not {len(files)}."
            )
        return await gallery_writes.enroll(
            name,
            [UploadedFile(str(file.filename), await file.read()) for file in files],
            EnrollmentMetadata(principal.name, basis, expires and to_naive_utc(expires)),
            aligned=aligned,
            allow_duplicate=allow_duplicate,
            allow_mismatch=allow_mismatch,
        )

    @router.get("/people/{id}", name="profile")
    def get_profile(_: OperatorOrAuditor, id: str) -> schema.Profile:
        """Who enrolled them and why, and what their ensemble has learned."""
        return read_profile(engine, people.get(id))

    @router.get("/people/{id}/faces/{number}", name="face", response_class=JpegResponse)
    def get_face(
        _: Operator, id: str, number: Annotated[int, Path(ge=0, lt=2**31)]
    ) -> JpegResponse:
        return JpegResponse(get_crop(engine, id, number))

    @router.delete("/people/{id}/learned/{decision}", name="undo")
    async def undo_update(principal: Operator, id: str, decision: str) -> schema.Dropped:
        """Removes one decision's update, without reviewing the match."""
        return await gallery_writes.undo(id, decision, principal.name)

    @router.post("/export", name="export", response_class=_ZipResponse)
    async def export_person(principal: Operator, name: Name) -> _ZipResponse:
        """What is stored about a person, without the faces of matches that nobody has confirmed."""
        person = await asyncio.to_thread(people.get_by_name, name)
        faces = await find_background_faces(dependencies, person.id)
        return _ZipResponse(
            await asyncio.to_thread(
                person_export.export_person, engine, person, faces, principal.name
            )
        )

    @router.post("/forget", name="forget")
    async def forget_person(principal: Operator, name: Name) -> schema.Listed:
        return await gallery_writes.forget(name, principal.name)

    @router.post("/heal", name="heal")
    async def heal_gallery(_: Operator) -> schema.Dropped:
        """Removes learned members that no longer match their own person."""
        return await gallery_writes.heal()

    @router.post("/expire", name="expire")
    async def expire_records(_: Admin) -> schema.Dropped:
        """Deletes expired people, faces and decisions, and the updates from those decisions."""
        return await gallery_writes.expire()

    return router
