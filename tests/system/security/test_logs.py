"""Personal data must reach neither the service's logs nor Ray's."""

import stat
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cli import CliRunner, enroll, find_files_containing, identify, identify_name
from tests.support.dataset_layouts import write_directory
from tests.support.personal_data import (
    read_person_fragments,
    read_query_fragments,
    sample_fragments,
)
from tests.support.shared_data import ENCODER_FILE

pytestmark = pytest.mark.slow

LOG_FORWARDING_SECONDS = 2
"""Ray forwards its workers' output asynchronously."""


def search_workspace_and_logs(kithface, fragments):
    time.sleep(LOG_FORWARDING_SECONDS)
    return find_files_containing(fragments, [*kithface.home.rglob("*"), *kithface.list_log_files()])


def test_ray_directory_is_private(kithface):
    log_file = kithface.list_log_files()[-1]
    ray_root = next(path for path in log_file.parents if path.name.startswith("kithface-"))
    assert stat.S_IMODE(ray_root.stat().st_mode) == 0o700


def test_file_name_of_a_rejected_upload_is_not_logged(kithface, api):
    files = {"files": ("Thistlewood.jpg", b"\xff\xd8\xff not a photo")}
    response = api.post("/people", data={"name": "Rejected"}, files=files)
    assert response.json()["detail"].startswith("Thistlewood.jpg: ")
    assert not search_workspace_and_logs(kithface, [b"Thistlewood"])


def test_rejected_face_and_forgotten_person_are_in_no_file(kithface, api, photos, tmp_path):
    name, images = "=Zoë Quillfeather", list(photos.values())[2]
    files = {f"Quillfeather {index}.jpg": image for index, image in enumerate(images[:5])}
    image_files = list(write_directory(tmp_path / "images", files).iterdir())
    operator = CliRunner(kithface.home, KITHFACE_TOKEN=kithface.create_token("Desk 1", "operator"))
    person_id = operator("enroll", name, *image_files, "--basis", "Ms Quillfeather's consent")["id"]
    update = identify(api, images[7], learn=True, camera="Lobby")[0]
    assert (update["name"], update["learned"]) == (name, True)
    kithface("export", name, tmp_path / "export.zip")

    decision_id = identify(api, images[9])[0]["id"]
    face = api.get(f"/decisions/{decision_id}/face").raise_for_status().content
    assert search_workspace_and_logs(kithface, sample_fragments([face]))
    api.post(f"/decisions/{decision_id}/review", json={"verdict": "rejected"}).raise_for_status()
    assert not search_workspace_and_logs(kithface, sample_fragments([face]))

    fragments = [b"Quillfeather", b"quillfeather", *read_person_fragments(kithface, person_id)]
    version = kithface("model", "add", ENCODER_FILE)["version"]
    api.post(f"/models/{version}/promote", json={"reason": "To compare."}).raise_for_status()
    fragments += read_person_fragments(kithface, person_id)
    assert search_workspace_and_logs(kithface, fragments)
    kithface("forget", name)
    assert not search_workspace_and_logs(kithface, fragments)
    assert api.post("/rollback").json() == {"version": 1}
    assert not any(identify_name(api, image) for image in images)
    assert not search_workspace_and_logs(kithface, fragments)


def test_unknown_query_and_expired_person_are_in_no_file(kithface, api, photos):
    unknown_image, guest_image = (images[0] for images in list(photos.values())[3:5])
    fragments = read_query_fragments(kithface, api, unknown_image)
    assert identify_name(api, unknown_image, learn=True) is None
    assert not search_workspace_and_logs(kithface, fragments)

    expiry = datetime.now(UTC) + timedelta(seconds=15)
    response = enroll(api, "Guest Marrowby", [guest_image], expires=expiry.isoformat())
    assert identify_name(api, guest_image) == "Guest Marrowby"
    fragments = [b"Marrowby", *read_person_fragments(kithface, response.json()["id"])]
    time.sleep(max(0, (expiry - datetime.now(UTC)).total_seconds()))
    assert identify_name(api, guest_image) is None
    api.post("/expire").raise_for_status()
    assert not search_workspace_and_logs(kithface, fragments)
