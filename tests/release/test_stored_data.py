"""A released version writes a workspace and a backup, and the present code opens both."""

import operator
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import alembic.command
import httpx
import pytest
from mlflow.store.db.utils import _get_alembic_config

from kithface.store.sqlite_files import query_column
from tests.support.cli import PROGRAM, CliRunner, enroll, identify
from tests.support.dataset_layouts import write_directory
from tests.support.servers import find_free_ports, wait_until
from tests.support.shared_data import read_people
from tests.support.synthetic_data import create_tiny_encoder

pytestmark = pytest.mark.slow

COMMANDS = [
    ("model", "list"),
    ("data", "list"),
    ("token", "list"),
    ("schedule", "list"),
    ("audit", "model", 2),
    ("audit", "dataset", "target"),
]
# The first differs after a restore, and the second with each delivery attempt.
VOLATILE_KEYS = {"mlflow_uri", "error"}


class Release(NamedTuple):
    kithface: CliRunner
    backup_file: Path
    token: str
    probes: list
    state: dict


@contextmanager
def run_service(kithface):
    kithface("up")
    try:
        with kithface.connect_http() as api:
            yield api
    finally:
        kithface("down")


def query_prefect(kithface, resource):
    url, token = kithface("status")["prefect_url"], (kithface.home / "token").read_text()
    response = httpx.post(f"{url}/api/{resource}/filter", auth=("kithface", token), timeout=120)
    return response.raise_for_status().json()


def read_state(kithface, api):
    def get(path):
        return api.get(path).raise_for_status()

    profiles = [get(f"/people/{p['id']}").json() for p in get("/people").json()["people"]]
    decisions = get("/decisions").json()["decisions"]
    with closing(sqlite3.connect(kithface.home / "kithface.db")) as database:
        webhook_secrets = database.execute("SELECT id, url, secret FROM webhooks").fetchall()
    return {
        "commands": [kithface(*command) for command in COMMANDS],
        "profiles": profiles,
        "faces": [
            get(f"/people/{profile['id']}/faces/{number}").content
            for profile in profiles
            for member in (profile, *profile["learned"])
            for number in member["faces"]
        ],
        "decisions": decisions,
        "matches": [api.get(f"/decisions/{d['id']}/face").content for d in decisions],
        "cameras": [(c["name"], c["url"]) for c in get("/cameras").json()["cameras"]],
        "webhooks": [kithface("webhook", "list"), webhook_secrets],
        "log": {entry["hash"]: entry for entry in get("/log").json()["entries"]},
    }


def assert_contains(actual, expected, path="state"):
    """Dictionaries may have gained keys."""
    if isinstance(expected, dict):
        for key in expected.keys() - VOLATILE_KEYS:
            assert_contains(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{path}[{index}]")
    else:
        assert actual == expected, path


@pytest.fixture(scope="module")
def release(released_program, shared, tmp_path_factory):
    inputs = tmp_path_factory.mktemp("inputs")
    kithface = CliRunner(tmp_path_factory.mktemp("workspace"), program=released_program)
    people = [
        (n, list(f.values())) for n, f in read_people("lfw-aligned.zip").items() if len(f) >= 6
    ]
    for index, dataset in enumerate(("source", "target", "strangers")):
        files = {
            f"{name}/{number}.jpg": image
            for name, images in people[24 * index : 24 * (index + 1)]
            for number, image in enumerate(images[:3])
        }
        directory = write_directory(inputs / dataset, files)
        kithface("data", "import", directory, "--name", dataset, "--aligned")
    detector = shared / "models/face_detection_yunet_2023mar.onnx"
    kithface("model", "add", shared / "models/mobilefacenet.onnx", "--detector", detector)
    with run_service(kithface) as api:
        kithface("onboard", "target", "--source", "source", "--epochs", 1, "--workers", 1)
        kithface("model", "promote", 2, "--reason", "A test.")
        kithface("calibrate", "strangers")
        kithface("data", "forget", "target", people[30][0])
        enrolled = people[100:106]
        for name, images in enrolled:
            enroll(api, name, images[:3], aligned=True, basis="consent").raise_for_status()
        matches = [identify(api, i[3], aligned=True, learn=True)[0] for _, i in enrolled]
        learned = [match["id"] for match in matches[1:] if match["learned"]]
        assert len(learned) >= 3
        kithface("review", learned[0], "confirmed")
        kithface("review", learned[1], "rejected")
        kithface("forget", enrolled[0][0])
        kithface("camera", "add", "Door", "push")
        kithface("webhook", "add", "Alarm", f"http://127.0.0.1:{find_free_ports(1)[0]}/hook")
        kithface("schedule", "add", "Yearly", inputs / "target", "--cron", "0 0 29 2 *")
        token = kithface.create_token("Desk", "operator")
        images = [images[4] for _, images in (*enrolled, people[110])]
        probes = [(image, identify(api, image, aligned=True)[0]) for image in images]
        assert {bool(result["name"]) for _, result in probes} == {True, False}
        wait_until(lambda: len(query_prefect(kithface, "deployments")) == 4)
        kithface("backup", inputs / "backup.zip")
        state = read_state(kithface, api)
    return Release(kithface, inputs / "backup.zip", token, probes, state)


def assert_complete(kithface, api, release):
    assert kithface("audit", "verify")["ok"]
    assert_contains(read_state(kithface, api), release.state)
    with kithface.connect_http(release.token) as desk:
        for image, expected in release.probes:
            [result] = identify(desk, image, aligned=True)
            assert (result["name"], result["calibrated"]) == (expected["name"], True)
            # The score shows that the enrolment and the background are whole. Learned members
            # keep the weights that they were stored with, and the threshold is the present rule's.
            assert result["score"] == pytest.approx(expected["score"], abs=1e-4)
    deployments = wait_until(lambda: query_prefect(kithface, "deployments")[3:])
    assert len(deployments) == 1


def test_a_released_backup_restores_completely(release, tmp_path):
    kithface = CliRunner(tmp_path / "workspace")
    kithface("restore", release.backup_file)
    with run_service(kithface) as api:
        assert_complete(kithface, api, release)


def test_a_released_workspace_opens_completely(release):
    kithface = CliRunner(release.kithface.home)
    with run_service(kithface) as api:
        assert_complete(kithface, api, release)
        runs = api.get("/runs").raise_for_status().json()["runs"]
        assert [(run["flow"], run["state"]) for run in runs] == [("onboard", "Completed")]


@pytest.fixture
def latest_schemas(release, tmp_path):
    """Upgrades the release's MLflow and Prefect databases, and restores its workspace on exit."""
    home = release.kithface.home
    snapshot = shutil.copytree(home, tmp_path / "snapshot", symlinks=True)
    CliRunner(home)("model", "list")
    upgrade = [PROGRAM.with_name("prefect"), "server", "database", "upgrade", "-y"]
    environment = os.environ | {"PREFECT_HOME": str(home / "prefect"), "DO_NOT_TRACK": "1"}
    subprocess.run(upgrade, env=environment, check=True)
    yield
    shutil.rmtree(home)
    shutil.move(snapshot, home)


@pytest.mark.usefixtures("latest_schemas")
def test_older_mlflow_and_prefect_schemas_are_upgraded(release):
    """Each is first downgraded, so that this holds even while the pins equal the release's."""
    kithface = CliRunner(release.kithface.home)
    files = [kithface.home / "mlflow.db", kithface.home / "prefect/prefect.db"]

    def read_revisions():
        return [query_column(file, "alembic_version", "version_num") for file in files]

    latest_revisions = read_revisions()
    alembic.command.downgrade(_get_alembic_config(f"sqlite:///{files[0]}"), "-3")
    downgrade = [PROGRAM.with_name("prefect"), "server", "database", "downgrade", "-y", "-r", "-3"]
    environment = os.environ | {"PREFECT_HOME": str(files[1].parent), "DO_NOT_TRACK": "1"}
    subprocess.run(downgrade, env=environment, check=True)
    assert all(map(operator.ne, read_revisions(), latest_revisions, strict=True))

    with run_service(kithface) as api:
        assert kithface("audit", "verify")["ok"]
        assert_contains(kithface(*COMMANDS[0]), release.state["commands"][0])
        assert [run["flow"] for run in api.get("/runs").json()["runs"]] == ["onboard"]
    assert read_revisions() == latest_revisions


def test_a_removal_that_the_release_did_not_log_survives_a_restore(released_program, tmp_path):
    released = CliRunner(tmp_path / "workspace", program=released_program)
    released.create_token("Desk", "operator")  # the log's first entry
    for name in ("Kept", "Removed"):
        released("webhook", "add", name, "http://127.0.0.1:9/")
    released("backup", tmp_path / "backup.zip")
    released("webhook", "remove", "Removed")
    kithface = CliRunner(released.home)
    kithface("restore", tmp_path / "backup.zip", "--replace")
    assert [webhook["name"] for webhook in kithface("webhook", "list")["webhooks"]] == ["Kept"]


def test_a_registry_that_the_release_put_outside_the_workspace_is_recovered(
    released_program, tmp_path
):
    home = tmp_path / "site%20one"
    (tmp_path / "tiny.onnx").write_bytes(create_tiny_encoder().onnx)
    CliRunner(home, program=released_program)("model", "add", tmp_path / "tiny.onnx")
    assert (tmp_path / "site one/mlflow.db").exists()
    assert len(CliRunner(home)("model", "list")["models"]) == 1
    assert (home / "mlflow.db").exists()
