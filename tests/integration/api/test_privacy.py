"""Consent records, exports and erasure. tests/system/security checks Ray's logs as well."""

import csv
import io
import json
import stat
import time
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tests.integration.api.workspaces import serve_copy
from tests.support.cli import CliRunner, enroll, find_files_containing, identify, identify_name
from tests.support.dataset_layouts import write_directory
from tests.support.personal_data import (
    query_database,
    read_person_fragments,
    read_query_fragments,
    sample_fragments,
)

NAME, BASIS = "=Zoë Quillfeather", "Consent, on Ms Quillfeather's form"


class DataSubject(NamedTuple):
    home: Path
    person_id: str
    images: list[bytes]
    results: list[dict]


@pytest.fixture(scope="module")
def subject(mobilefacenet_home, photos, tmp_path_factory):
    """Enrolled by an operator, then queried three times. The last query updated the gallery."""
    images, home = list(photos.values())[2], tmp_path_factory.mktemp("privacy")
    files = {f"Quillfeather {index}.jpg": image for index, image in enumerate(images[:5])}
    directory = write_directory(tmp_path_factory.mktemp("subject"), files)
    with serve_copy(mobilefacenet_home, home) as kithface, kithface.connect_http() as api:
        enroll(api, "Resident", next(iter(photos.values()))[:5]).raise_for_status()
        operator = CliRunner(
            home,
            KITHFACE_URL=kithface.environment["KITHFACE_URL"],
            KITHFACE_TOKEN=kithface.create_token("Desk 1", "operator"),
        )
        options = ("--basis", BASIS, "--expires", "2099-01-01T00:00:00Z")
        person_id = operator("enroll", NAME, *directory.iterdir(), *options)["id"]
        results = [
            identify(api, images[index], learn=index == 7, camera="@Lobby")[0]
            for index in (5, 6, 7)
        ]
    outcomes = [(result["name"], result["learned"]) for result in results]
    assert outcomes[1:] == [(NAME, False), (NAME, True)]
    return DataSubject(home, person_id, images, results)


@pytest.fixture
def template(subject):
    return subject.home


def search_workspace(kithface, fragments):
    return find_files_containing(fragments, kithface.home.rglob("*"))


def read_zip(file):
    with zipfile.ZipFile(file) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def test_enrollment_records_operator_basis_and_expiry(api, subject):
    profile = api.get(f"/people/{subject.person_id}").json()
    [record] = profile["enrolments"]
    assert (record["by"], record["basis"], record["faces"]) == ("Desk 1", BASIS, 5)
    assert profile["expires"] == "2099-01-01T00:00:00Z"


def test_export_omits_the_faces_of_unconfirmed_matches(api, photos):
    images = list(photos.values())[5]
    enroll(api, "Exported", images[:5]).raise_for_status()
    confirmed, rejected, unreviewed = (identify(api, image, learn=True)[0] for image in images[5:8])
    assert unreviewed["learned"]
    for match, verdict in ((confirmed, "confirmed"), (rejected, "rejected")):
        api.post(f"/decisions/{match['id']}/review", json={"verdict": verdict}).raise_for_status()
    response = api.post("/export", data={"name": "Exported"}).raise_for_status()
    export = read_zip(io.BytesIO(response.content))
    assert [name for name in export if "matches" in name] == [f"matches/{confirmed['id']}.jpg"]
    assert len([name for name in export if "crops" in name]) == 5 + confirmed["learned"]
    assert unreviewed["id"] not in json.loads(export["vectors.json"])
    assert json.loads(export["person.json"])["withheld_faces"] == 2
    decision_ids = [decision["id"] for decision in json.loads(export["decisions.json"])]
    assert decision_ids == [confirmed["id"], unreviewed["id"]]


def test_export_contains_all_stored_data(kithface, api, subject, tmp_path):
    match_ids = [result["id"] for result in subject.results if result["name"]]
    for match_id in match_ids:
        kithface("review", match_id, "confirmed")
    export_file = tmp_path / "export.zip"
    kithface("export", NAME.upper(), export_file)
    assert stat.S_IMODE(export_file.stat().st_mode) == 0o600
    export = read_zip(export_file)
    for table in ("crops", "matches"):
        query = f"SELECT image FROM {table} WHERE person = ?"
        stored_images = {image for (image,) in query_database(kithface, query, subject.person_id)}
        assert {export[name] for name in export if name.startswith(table)} == stored_images != set()
    assert json.loads(export["person.json"])["enrolments"][0]["basis"] == BASIS
    assert [decision["id"] for decision in json.loads(export["decisions.json"])] == match_ids
    shapes = {key: np.shape(rows) for key, rows in json.loads(export["vectors.json"]).items()}
    assert shapes == {"enrolment": (5, 128), subject.results[2]["id"]: (1, 128)}
    [log_entry] = api.get("/log", params={"event": "export"}).json()["entries"]
    assert log_entry["subject"] == subject.person_id
    assert "exists already" in kithface.get_error("export", NAME, export_file)


def test_csv_export_escapes_formulas(api):
    text = api.get("/decisions.csv", params={"name": NAME}).content.decode("utf-8-sig")
    cells = {(row["name"], row["camera"]) for row in csv.DictReader(io.StringIO(text))}
    assert cells == {(f"'{NAME}", "'@Lobby")}


def test_rejecting_a_match_erases_its_face_immediately(kithface, api, subject):
    decision_id = identify(api, subject.images[9])[0]["id"]
    face = api.get(f"/decisions/{decision_id}/face").raise_for_status().content
    fragments = sample_fragments([face])
    assert search_workspace(kithface, fragments)
    api.post(f"/decisions/{decision_id}/review", json={"verdict": "rejected"}).raise_for_status()
    assert not search_workspace(kithface, fragments)


def test_forgotten_person_is_erased_and_stays_erased_after_rollback(kithface, api, shared, subject):
    fragments = [b"Quillfeather", b"quillfeather"]
    fragments += read_person_fragments(kithface, subject.person_id)
    version = kithface("model", "add", shared / "models/sface.onnx")["version"]
    api.post(f"/models/{version}/promote", json={"reason": "To compare."}).raise_for_status()
    fragments += read_person_fragments(kithface, subject.person_id)
    assert search_workspace(kithface, fragments)

    kithface("forget", NAME)
    assert not search_workspace(kithface, fragments)
    assert api.post("/rollback").json() == {"version": 1}
    assert not any(identify_name(api, image) for image in subject.images)
    assert not search_workspace(kithface, fragments)
    assert kithface("audit", "verify")["ok"]
    assert kithface("audit", "decision", subject.results[2]["id"])["name"] is None


def test_unknown_query_stores_no_face_or_embedding(kithface, api, photos):
    image = list(photos.values())[3][0]
    fragments = read_query_fragments(kithface, api, image)
    assert identify_name(api, image, learn=True) is None
    assert not search_workspace(kithface, fragments)


def test_expired_person_is_unknown_immediately_and_then_erased(kithface, api, photos):
    image = list(photos.values())[4][0]
    assert enroll(api, "Guest", [image], expires="2001-01-01").status_code == 422
    expiry = datetime.now(UTC) + timedelta(seconds=4)
    person_id = enroll(api, "Guest Marrowby", [image], expires=expiry.isoformat()).json()["id"]
    assert identify_name(api, image) == "Guest Marrowby"
    fragments = [b"Marrowby", *read_person_fragments(kithface, person_id)]
    time.sleep(max(0, (expiry - datetime.now(UTC)).total_seconds()))
    assert identify_name(api, image) is None
    api.post("/expire").raise_for_status()
    assert not search_workspace(kithface, fragments)
