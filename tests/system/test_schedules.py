"""An onboarding schedule on synthetic faces, and the maintenance flows, in a running service."""

from typing import NamedTuple

import pytest

from kithface.adaptation.settings import TrainingSettings
from kithface.datasets.synthetic.degradations import simulate_low_light
from kithface.store.database import connect
from kithface.store.schedules import ScheduleRepository
from kithface.workspace import Workspace
from tests.support.cli import CliRunner
from tests.support.model_versions import add_version
from tests.support.prefect_api import connect_prefect, list_deployments
from tests.support.servers import wait_until
from tests.support.synthetic_data import write_synthetic_images

pytestmark = pytest.mark.slow

# It does not fire during the tests, which start each run through Prefect's API.
CRON, TIMEZONE = "0 0 29 2 *", "Europe/Oslo"


class ResumedRun(NamedTuple):
    """Recorded by the fixture, since a test removes the schedule."""

    deployment: dict
    interrupted_run: dict
    outcome: str
    cache_mtimes_before_restart: dict
    cache_mtimes_after_restart: dict


@pytest.fixture(scope="module")
def watched_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("watched")


@pytest.fixture(scope="module")
def kithface(tmp_path_factory, watched_directory):
    kithface = CliRunner(tmp_path_factory.mktemp("schedules"))
    day = write_synthetic_images(tmp_path_factory.mktemp("photos") / "day", range(300), 6)
    add_version(Workspace.open(kithface.home), day, TrainingSettings.from_method("base", epochs=12))
    command = ("schedule", "add", "Night/1", watched_directory, "--aligned", "--promote")
    assert "not a cron expression" in kithface.get_error(*command, "--cron", "nightly")
    kithface(*command, "--cron", CRON, "--timezone", TIMEZONE)
    try:
        # A checkpoint at each step is slow, so it applies only until the restart.
        CliRunner(kithface.home, KITHFACE_CHECKPOINT_SECONDS="0")("up")
        yield kithface
    finally:
        kithface("down")


@pytest.fixture
def prefect(kithface):
    with connect_prefect(kithface) as client:
        yield client


def has_checkpoint(home):
    return any(home.glob("storage/runs/**/checkpoint.safetensors"))


def read_cache_mtimes(home):
    return {file: file.stat().st_mtime_ns for file in home.glob("mirrors/**/*.jpg")}


def index_deployments(prefect):
    """By the name of the entrypoint's function."""
    return {d["entrypoint"].rpartition(".")[2]: d for d in list_deployments(prefect)}


def wait_for_deployment(prefect, function_name):
    """A deployment is READY once the scheduler polls it. An earlier run would count as missed."""

    def find_ready_deployment():
        deployment = index_deployments(prefect).get(function_name)
        return deployment if deployment and deployment["status"] == "READY" else None

    return wait_until(find_ready_deployment, 240)


def start_flow_run(prefect, deployment):
    """As the Run button in Prefect's UI does. Returns the run's API path."""
    response = prefect.post(f"/deployments/{deployment['id']}/create_flow_run", json={})
    return f"/flow_runs/{response.raise_for_status().json()['id']}"


def run_deployment(prefect, deployment):
    """Returns the run's final state."""
    run_path = start_flow_run(prefect, deployment)
    wait_until(lambda: prefect.get(run_path).json()["end_time"], 240)
    return prefect.get(run_path).json()["state"]


@pytest.fixture(scope="module")
def resumed_run(kithface, watched_directory):
    """Starts the schedule's flow, restarts the service during training, and waits for the end."""
    home = kithface.home
    schedules = ScheduleRepository(connect(Workspace.open(home)))

    def get_outcome():
        return schedules.list_all()[0].outcome

    write_synthetic_images(watched_directory / "batch", range(1000, 1200), 6, simulate_low_light)
    with connect_prefect(kithface) as prefect:
        deployment = wait_for_deployment(prefect, "onboard_folder")
        run_path = start_flow_run(prefect, deployment)
    wait_until(lambda: has_checkpoint(home) or get_outcome(), 400)
    cache_mtimes = read_cache_mtimes(home)
    kithface("down")
    early_outcome = get_outcome()
    kithface("up")
    assert early_outcome is None
    outcome = wait_until(get_outcome, 400)
    with connect_prefect(kithface) as prefect:
        interrupted_run = prefect.get(run_path).raise_for_status().json()
    return ResumedRun(deployment, interrupted_run, outcome, cache_mtimes, read_cache_mtimes(home))


def test_cron_schedule_is_registered_in_prefect(resumed_run):
    [entry] = resumed_run.deployment["schedules"]
    assert (entry["schedule"]["cron"], entry["schedule"]["timezone"]) == (CRON, TIMEZONE)
    assert entry["active"]
    assert not resumed_run.deployment["paused"]


def test_new_photos_produce_a_promoted_version_across_a_restart(kithface, resumed_run, api):
    assert "promoted" in resumed_run.outcome
    assert api.get("/status").json()["model"] == 2
    assert len(resumed_run.cache_mtimes_before_restart) == 1200
    assert resumed_run.cache_mtimes_after_restart == resumed_run.cache_mtimes_before_restart
    lineage = kithface("audit", "model", "champion")
    _, night = kithface("data", "list")["datasets"]
    assert (lineage["version"], lineage["parent"], lineage["passed"]) == (2, 1, True)
    assert [(d["name"], d["digest"]) for d in lineage["datasets"]] == [("Night/1", night["digest"])]
    assert list(lineage["comparisons"]) == ["day", "Night/1"]
    assert [exemplars["domain"] for exemplars in lineage["exemplars"]] == ["day", "Night/1"]
    assert lineage["promotions"][0]["by"] == "schedule Night/1"
    assert lineage["served"][0]["until"] is None


def test_interrupted_run_is_marked_as_crashed(resumed_run):
    assert resumed_run.interrupted_run["state_type"] == "CRASHED"
    assert resumed_run.interrupted_run["deployment_id"] == resumed_run.deployment["id"]


def test_run_without_new_photos_is_skipped_and_removal_cleans_up(kithface, resumed_run, prefect):
    assert run_deployment(prefect, resumed_run.deployment)["message"] == "Nothing new."
    assert len(kithface("model", "list")["models"]) == 2
    assert kithface("schedule", "list")["schedules"][0]["outcome"] == "Nothing new."
    kithface("schedule", "remove", "night/1")
    builtin_names = {"heal_gallery", "enforce_retention", "onboard_dataset"}
    wait_until(lambda: index_deployments(prefect).keys() == builtin_names)
    assert not list(kithface.home.glob("mirrors/*"))


@pytest.mark.parametrize(
    ("function_name", "flow_name"), [("heal_gallery", "heal"), ("enforce_retention", "retention")]
)
def test_maintenance_flow_completes(prefect, function_name, flow_name):
    deployment = wait_for_deployment(prefect, function_name)
    assert prefect.get(f"/flows/{deployment['flow_id']}").json()["name"] == flow_name
    assert run_deployment(prefect, deployment)["type"] == "COMPLETED"
