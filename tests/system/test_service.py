"""Replicas, actors, promotion and shutdown, on one service with SFace and ten enrolled people."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, groupby
from typing import NamedTuple

import psutil
import pytest

from kithface.registry.registry import ModelRegistry
from kithface.workspace import Workspace
from tests.support.cli import CliRunner, filter_running, identify
from tests.support.dataset_layouts import write_directory
from tests.support.enrollments import (
    LFW_ENROLLED_COUNT,
    enroll_lfw_people,
    identify_names,
    write_lfw_background,
)
from tests.support.local_service import run_local_service
from tests.support.personal_data import query_database
from tests.support.servers import find_free_ports, wait_until
from tests.support.shared_data import DETECTOR_FILE, ENCODER_FILE

pytestmark = pytest.mark.slow

SPECIAL_CHARACTER_NAME = "Zoë <b>O'Neil</b>/../=1+1; DROP TABLE people"


class QueryOutcome(NamedTuple):
    model: int
    expected_name: str
    name: str | None


@pytest.fixture(scope="module")
def module_cli(shared, photos, tmp_path_factory):
    """Version 1 is SFace, and version 2 is MobileFaceNet."""
    settings = {"KITHFACE_API_REPLICAS": "2", "KITHFACE_ACTORS_PER_CORE": "1"}
    cli = CliRunner(tmp_path_factory.mktemp("service"), **settings)
    cli("model", "add", ENCODER_FILE, "--detector", DETECTOR_FILE)
    assert cli("model", "add", shared / "models/mobilefacenet.onnx")["version"] == 2
    with run_local_service(cli.home) as local_cli, local_cli.connect_http() as api:
        enroll_lfw_people(api, photos)
    yield cli
    cli("down")


@pytest.fixture
def workspace_cli(module_cli):
    """Version 1 is the champion. The service may be running or stopped."""
    module_cli("model", "promote", 1, "--reason", "Test setup.")
    return module_cli


@pytest.fixture
def kithface(workspace_cli):
    workspace_cli("up")  # returns immediately if the service is running
    return workspace_cli


@pytest.fixture(scope="module")
def enrolled_names(photos):
    return list(photos)[:LFW_ENROLLED_COUNT]


def test_enroll_and_forget_apply_on_every_replica(kithface, api, photos, tmp_path):
    images = photos[list(photos)[20]]
    write_directory(tmp_path, {f"{index}.jpg": image for index, image in enumerate(images[:5])})
    kithface("enroll", SPECIAL_CHARACTER_NAME, *tmp_path.iterdir())
    assert all(identify_names(api, images[0]) == {SPECIAL_CHARACTER_NAME} for _ in range(12))

    kithface("forget", SPECIAL_CHARACTER_NAME)
    assert not any(identify_names(api, images[0]) for _ in range(12))


def test_update_persists_and_can_be_reverted_after_actor_restart(
    kithface, api, photos, enrolled_names
):
    image = photos[enrolled_names[2]][7]
    original = identify(api, image)[0]
    update = identify(api, image, learn=True)[0]
    assert (original["learned"], update["learned"]) == (False, True)

    actors = kithface.list_processes("ray::IdentityWriterActor")
    assert 1 <= len(actors) <= psutil.cpu_count()
    for actor in actors:
        actor.kill()
    assert identify(api, image)[0]["score"] > original["score"]
    assert kithface("heal") == {"dropped": []}
    assert kithface("review", update["id"], "rejected")["undone"]
    assert identify(api, image)[0]["score"] == pytest.approx(original["score"])
    assert not query_database(kithface, "SELECT decision FROM crops WHERE decision NOT NULL")


def test_promotions_fail_no_request_even_when_killed(kithface, photos, enrolled_names, tmp_path):
    query_names = [*enrolled_names, list(photos)[-1]]
    outcomes, stop_event = [], threading.Event()

    def send_queries():
        with kithface.connect_http() as api:
            for name in cycle(query_names):
                result = identify(api, photos[name][9], camera="door")[0]
                assert result["calibrated"]
                outcomes.append(QueryOutcome(result["model"], name, result["name"]))
                if stop_event.wait(0.1):
                    return

    def wait_until_serving(version):
        """Waits for a full cycle of new queries that `version` answers."""
        start_index, cycle_length = len(outcomes), len(query_names)

        def is_serving():
            versions = [outcome.model for outcome in outcomes[start_index:]]
            return versions[-cycle_length:] == [version] * cycle_length

        wait_until(lambda: query_future.done() or is_serving())

    kithface("calibrate", write_lfw_background(tmp_path, 150), "--aligned", "--camera", "Door")
    trace_before = kithface("audit", "model", 1)
    with ThreadPoolExecutor() as pool:
        query_future = pool.submit(send_queries)
        try:
            wait_until_serving(1)
            kithface("model", "promote", 2, "--reason", "It is smaller.")
            wait_until_serving(2)
            with kithface.start("model", "promote", 1, "--reason", "It is killed.") as promotion:
                assert "Rebuilding" in promotion.stderr.readline()
                promotion.kill()
            wait_until_serving(2)
            # This is the state that a kill leaves just after the alias has moved.
            ModelRegistry(Workspace.open(kithface.home)).promote(1, "It is better.", "a test")
            wait_until_serving(1)
            assert kithface("model", "rollback") == {"version": 2}
            wait_until_serving(2)
        finally:
            stop_event.set()
        query_future.result()
    assert [model for model, _ in groupby(outcome.model for outcome in outcomes)] == [1, 2, 1, 2]
    assert all(outcome.name in (outcome.expected_name, None) for outcome in outcomes)
    mated_names = [outcome.name for outcome in outcomes if outcome.expected_name in enrolled_names]
    assert mated_names.count(None) <= 0.1 * len(mated_names)

    trace = kithface("audit", "model", 1)
    *earlier_promotions, last_promotion = trace["promotions"]
    assert earlier_promotions == trace_before["promotions"]
    assert earlier_promotions[0]["reason"] == "The first version."
    assert last_promotion["reason"] == "It is better."
    assert len(trace["served"]) == len(trace_before["served"]) + 1
    assert all(period["until"] for period in trace["served"])
    assert kithface("audit", "verify")["ok"]


def test_down_stops_only_its_own_processes(kithface, photos, enrolled_names, tmp_path):
    processes = kithface.list_processes()
    with subprocess.Popen(["bash", "-c", "exec -a raylet sleep 300"]) as unrelated_process:
        try:
            assert kithface("down") == {"stopped": True}
            time.sleep(0.5)
            assert unrelated_process.poll() is None
        finally:
            unrelated_process.kill()
    assert not filter_running(processes)
    (tmp_path / "query.jpg").write_bytes(photos[enrolled_names[0]][9])
    assert "kithface up" in kithface.get_error("identify", tmp_path / "query.jpg")


def test_foreground_restart_keeps_the_gallery_and_exits_on_sigterm(
    workspace_cli, photos, enrolled_names, tmp_path
):
    """The model changes while the service is stopped, and the rule and host at the restart."""
    workspace_cli("down")
    workspace_cli("model", "promote", 2, "--reason", "It is smaller.")
    assert workspace_cli("model", "rollback") == {"version": 1}
    (tmp_path / "query.jpg").write_bytes(photos[enrolled_names[0]][9])

    [port] = find_free_ports(1)
    cli = CliRunner(workspace_cli.home, KITHFACE_HOST="127.0.0.2", KITHFACE_RULE="paper")
    with cli.start("up", "--foreground", "--port", port) as foreground_process:
        try:
            wait_until(lambda: cli("status").get("model"), 300)
            status = cli("status")
            assert status["url"] == f"http://127.0.0.2:{port}"
            assert status["people"] == LFW_ENROLLED_COUNT
            assert query_database(cli, "SELECT rule FROM gallery") == [("paper",)]
            result = cli("identify", tmp_path / "query.jpg")["results"][0]
            assert (result["name"], result["model"]) == (enrolled_names[0], 1)
            processes = cli.list_processes()
        finally:
            foreground_process.terminate()
        assert foreground_process.wait(120) == 0
    assert not filter_running(processes)
