"""Thresholds from backgrounds and from traffic, with SFace and ORL's studio photos."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest

from kithface import Client
from tests.integration.api.workspaces import serve_copy
from tests.support.cli import enroll, identify, identify_name
from tests.support.dataset_layouts import write_directory
from tests.support.enrollments import ORL_ENROLLED_COUNT
from tests.support.personal_data import query_database
from tests.support.shared_data import read_people


def get_operating_point(kithface, camera):
    [operating_point] = kithface("thresholds", "--camera", camera)["thresholds"]
    return operating_point


def count_false_matches(api, orl_photos, **form):
    impostor_photos = [image for images in orl_photos[ORL_ENROLLED_COUNT:] for image in images]
    return sum(bool(identify_name(api, image, **form)) for image in impostor_photos)


class DoorTraffic(NamedTuple):
    home: Path
    initial_operating_point: dict
    last_result: dict


@pytest.fixture(scope="module")
def door_traffic(orl_home, orl_photos, tmp_path_factory):
    """The camera "Door" has sent four queries for each enrolled person."""
    home = tmp_path_factory.mktemp("traffic")
    with serve_copy(orl_home, home) as kithface, kithface.connect_http() as api:
        initial_operating_point = get_operating_point(kithface, "Door")
        results = [
            identify(api, image, camera="Door")[0]
            for images in orl_photos[:ORL_ENROLLED_COUNT]
            for image in images[1:5]
        ]
    return DoorTraffic(home, initial_operating_point, results[-1])


@pytest.fixture
def template(door_traffic):
    return door_traffic.home


def test_enrolling_a_person_from_the_background_keeps_the_threshold(
    sface_home, orl_photos, tmp_path
):
    files = {
        f"{person_index}/{photo_index}.pgm": orl_photos[person_index][photo_index]
        for person_index in range(26)
        for photo_index in range(1, 5)
    }
    with serve_copy(sface_home, tmp_path / "home") as kithface, kithface.connect_http() as api:
        calibration = kithface("calibrate", write_directory(tmp_path / "background", files))
        enroll(api, "0", orl_photos[0][:1]).raise_for_status()
        [result] = identify(api, orl_photos[0][6])
        assert (result["name"], result["calibrated"]) == ("0", True)
        assert result["threshold"] < calibration["threshold"] + 0.05
        kithface("calibrate", "--remove")
        assert not identify(api, orl_photos[0][6])[0]["calibrated"]
        assert "no shared background" in kithface.get_error("calibrate", "--remove")
        assert "either a SOURCE or --remove" in kithface.get_error("calibrate")


@pytest.mark.slow
def test_traffic_sets_the_threshold_of_its_own_camera(kithface, api, orl_photos, door_traffic):
    before, after = door_traffic.initial_operating_point, get_operating_point(kithface, "door")
    assert (before["threshold_source"], after["threshold_source"]) == ("enrolled", "traffic")
    assert after["threshold"] < before["threshold"]
    assert 0 < after["estimated_fpir"] <= 0.01
    assert get_operating_point(kithface, "Yard")["threshold"] == before["threshold"]
    assert count_false_matches(api, orl_photos, camera="Door") <= 4

    trace = kithface("audit", "decision", door_traffic.last_result["id"])
    assert trace["threshold_source"] == "traffic"
    assert trace["threshold"] == door_traffic.last_result["threshold"]
    assert trace["estimated_fpir"] > 0
    query = "SELECT person, runner_up FROM decisions WHERE runner_up NOT NULL"
    rows = query_database(kithface, query)
    assert rows
    assert all(person_id and len(json.loads(runner_up)) == 4 for person_id, runner_up in rows)


@pytest.mark.slow
def test_background_from_another_domain_adds_no_false_matches(kithface, api, orl_photos, tmp_path):
    lfw_people = list(read_people("lfw-aligned.zip").items())[:300]
    crops = {f"{name}/0.jpg": min(files.values()) for name, files in lfw_people}
    source = write_directory(tmp_path / "lfw", crops)
    command = "calibrate", source, "--aligned", "--camera", "Door"
    before, datasets = get_operating_point(kithface, "Door"), kithface("data", "list")
    dry_run = kithface(*command, "--dry-run")
    assert dry_run["before"] | {"camera": "Door"} == pytest.approx(before)
    assert (get_operating_point(kithface, "Door"), kithface("data", "list")) == (before, datasets)

    assert kithface(*command)["threshold"] == pytest.approx(dry_run["threshold"])
    url, token = (kithface.environment[name] for name in ("KITHFACE_URL", "KITHFACE_TOKEN"))
    with Client(url, token) as client:
        shared_point, door_point = client.list_thresholds()
    assert (shared_point.camera, door_point.camera) == (None, "door")
    assert door_point.threshold == pytest.approx(dry_run["threshold"], abs=1e-5)
    assert count_false_matches(api, orl_photos, camera="Door") <= 4
    assert kithface("calibrate", "--remove", "--camera", "Door")["threshold_source"] == "traffic"
