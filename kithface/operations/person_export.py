"""Exports what is stored about one enrolled person, to hand over to them."""

import io
import json
import zipfile
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Engine

from kithface.common.timestamps import format_utc
from kithface.store import audit_log
from kithface.store.database import read_transaction, write_transaction
from kithface.store.people import Person
from kithface.store.person_records import read_faces, read_profile, read_unrejected_decisions


class BackgroundFaces(NamedTuple):
    dataset_name: str
    images: list[bytes]


def export_person(
    engine: Engine, person: Person, background_faces: Sequence[BackgroundFaces], by: str
) -> bytes:
    """Returns a zip file.

    An unconfirmed match may show someone else, so its faces and vectors are only counted.
    A rejected match did show someone else, and is omitted.
    """
    with read_transaction(engine) as connection:
        decisions = read_unrejected_decisions(connection, person.id)
        faces = read_faces(connection, person.id)
    # None is the decision id of what was enrolled.
    confirmed_ids = {None, *(d["id"] for d in decisions if d["review"] == "confirmed")}
    confirmed_faces = [face for face in faces if face.decision_id in confirmed_ids]
    profile = read_profile(engine, person).model_dump(mode="json") | {
        "withheld_faces": len(faces) - len(confirmed_faces),
        "backgrounds": [
            {"dataset": name, "faces": len(images)} for name, images in background_faces
        ],
    }
    vectors = {
        member.decision or "enrolment": member.frames.tolist()
        for member in (person.ensemble.members if person.ensemble else ())
        if member.decision in confirmed_ids
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for face in confirmed_faces:
            archive.writestr(f"{face.table_name}/{face.key}.jpg", face.image, zipfile.ZIP_STORED)
        for number, (_, images) in enumerate(background_faces):
            for index, image in enumerate(images):
                archive.writestr(f"backgrounds/{number}/{index}.jpg", image, zipfile.ZIP_STORED)
        archive.writestr("person.json", _format_json(profile))
        archive.writestr("vectors.json", json.dumps(vectors))
        archive.writestr("decisions.json", _format_json(decisions))
    with write_transaction(engine) as connection:
        audit_log.append_entry(connection, "export", person.id, by=by)
    return content.getvalue()


def _format_json(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, default=format_utc)
