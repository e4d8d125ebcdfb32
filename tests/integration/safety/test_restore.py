"""A restore preserves the removals, rejections and expiries that are newer than its backup."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.cli import CliRunner, enroll, identify
from tests.support.local_service import run_local_service
from tests.support.synthetic_data import write_synthetic_images
from tests.support.workspace_copy import copy_workspace


class RestoredWorkspace(NamedTuple):
    home: Path
    person_id: str
    rejected_decision_id: str
    kept_decision_id: str
    sequence_number: int
    """That of the last decision before the restore."""


@pytest.fixture(scope="module")
def restored(template_home, people, tmp_path_factory):
    directory, images = tmp_path_factory.mktemp("restore"), people[70][1]
    home = copy_workspace(template_home, directory / "home")
    photos = write_synthetic_images(directory / "photos", range(4))
    with run_local_service(home) as kithface, kithface.connect_http() as api:
        person_id = enroll(api, "Ada", images[:4], aligned=True).json()["id"]
        rejected, undone, kept = (
            identify(api, image, aligned=True, learn=True)[0] for image in images[4:7]
        )
        assert rejected["learned"] and undone["learned"] and kept["learned"]
        kithface("data", "import", photos, "--name", "source", "--aligned")
        for name in ("Kept", "Removed"):
            kithface("schedule", "add", name, photos, "--cron", "0 0 29 2 *", "--source", "source")
            kithface("camera", "add", name, "push")
            kithface("webhook", "add", name, "http://127.0.0.1:9/")
        kithface("backup", directory / "backup.zip")

        for kind in ("camera", "schedule", "webhook"):
            kithface(kind, "remove", "Removed")
        kithface("review", rejected["id"], "rejected")
        api.delete(f"/people/{person_id}/learned/{undone['id']}").raise_for_status()
        enroll(api, "Ada", images[7:8], aligned=True, expires="2099-01-01").raise_for_status()
        for _ in range(20):
            identify(api, images[0], aligned=True)
        sequence_number = api.get("/decisions").json()["decisions"][0]["changed"]
    CliRunner(home)("restore", directory / "backup.zip", "--replace")
    return RestoredWorkspace(home, person_id, rejected["id"], kept["id"], sequence_number)


@pytest.fixture(scope="module")
def api(restored):
    with run_local_service(restored.home) as kithface, kithface.connect_http() as client:
        yield client


def test_removed_webhooks_cameras_and_schedules_stay_removed(restored):
    kithface = CliRunner(restored.home)
    for kind in ("webhook", "camera", "schedule"):
        assert [item["name"] for item in kithface(kind, "list")[f"{kind}s"]] == ["Kept"]
    assert kithface("audit", "verify")["ok"]


def test_rejected_matches_and_undone_updates_stay_removed(restored, api):
    decision_id = restored.rejected_decision_id
    assert CliRunner(restored.home)("audit", "decision", decision_id)["review"] == "rejected"
    assert api.get(f"/decisions/{decision_id}/face").status_code == 404
    profile = api.get(f"/people/{restored.person_id}").json()
    assert [update["id"] for update in profile["learned"]] == [restored.kept_decision_id]
    assert profile["expires"] == "2099-01-01T00:00:00Z"


def test_resumed_stream_delivers_new_decisions(restored, api, people):
    decision_id = identify(api, people[0][1][0], aligned=True)[0]["id"]
    query = {"after": restored.sequence_number}
    with api.stream("GET", "/decisions/stream", params=query, timeout=10) as stream:
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        assert decision_id in (event["id"] for event in events)
