"""Kithface on a user's own Ray cluster, PostgreSQL, S3, Prefect and MLflow, through settings."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
import psycopg
import pytest

from kithface import Client
from kithface.datasets.synthetic.degradations import simulate_low_light
from kithface.datasets.synthetic.faces import draw_face
from kithface.errors import ForbiddenError, NotFoundError, UnavailableError
from kithface.vision.crops import encode_face, resize_image
from serving.actors.identity_writer import IdentityWriterActor
from serving.actors.model_admin import ModelAdminActor
from tests.support.cli import CliRunner
from tests.support.servers import (
    S3_SETTINGS,
    find_free_ports,
    run_object_store,
    run_postgresql,
    run_process,
    skip_unless,
    wait_until,
)
from tests.support.synthetic_data import create_tiny_encoder, write_synthetic_images

pytestmark = pytest.mark.slow

BIN_DIRECTORY = Path(sys.executable).parent
PREFECT_LOGIN = "platform:s3cret"
SERVER_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
}
USER_FLOW_SCRIPT = """
from prefect.deployments import run_deployment

parameters = {"dataset": "night", "source": "day"}
run = run_deployment("onboard-dataset/kithface", parameters=parameters, timeout=600)
print(run.state.name, run.state.message)
"""
WAIT_FOR_TWO_ENCODERS_SCRIPT = """
import os, time
import ray
from ray import serve

def count_running_encoders():
    deployment = serve.status().applications["kithface"].deployments["encoder"]
    return deployment.replica_states.get("RUNNING", 0)

ray.init(os.environ["KITHFACE_RAY_ADDRESS"], log_to_driver=False)
while count_running_encoders() < 2:
    time.sleep(1)
"""
ENCODER_TITLE = "ServeReplica:kithface:encoder"
FACES = {f"Zoë {person}": encode_face(draw_face(person, 0)) for person in range(5000, 5004)}


class Cluster(NamedTuple):
    home: Path
    settings: dict[str, str]
    launcher: psutil.Process
    """The parent of both Ray nodes."""

    def find_processes(self, title):
        """Returns the node, "head" or "second", of each process with `title` in its command."""
        nodes_by_process = {}
        for process in self.launcher.children(recursive=True):
            with suppress(psutil.Error):
                if title in " ".join(process.cmdline()):
                    is_second = process.parent().environ().get("IS_SECOND_NODE") == "1"
                    nodes_by_process[process] = "second" if is_second else "head"
        return nodes_by_process

    def find_nodes(self, title):
        return set(self.find_processes(title).values())


class OnboardingRun(NamedTuple):
    output: str
    training_nodes: set[str]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    skip_unless(os.geteuid() == 0, "only root can hide the workspace from a node")
    home, ray_directory, s3_directory, prefect_directory, mlflow_directory = map(
        tmp_path_factory.mktemp, ("home", "ray", "s3", "prefect", "mlflow")
    )
    prefect_port, mlflow_port = find_free_ports(2)
    prefect_url, mlflow_url = f"http://127.0.0.1:{prefect_port}", f"http://127.0.0.1:{mlflow_port}"
    environment = os.environ | S3_SETTINGS | SERVER_ENVIRONMENT
    prefect_command = [BIN_DIRECTORY / "prefect", "server", "start", "--host", "127.0.0.1"]
    prefect_settings = {
        "PREFECT_HOME": str(prefect_directory),
        "PREFECT_SERVER_API_AUTH_STRING": PREFECT_LOGIN,
    }
    servers = [
        run_process(
            [*prefect_command, "--port", prefect_port],
            prefect_directory,
            lambda: httpx.get(f"{prefect_url}/api/health").is_success,
            env=environment | prefect_settings,
        ),
        run_process(
            [BIN_DIRECTORY / "mlflow", "server", "--port", mlflow_port, "--workers", 1],
            mlflow_directory,
            lambda: httpx.get(f"{mlflow_url}/health").is_success,
            env=environment,
        ),
        run_process(
            [sys.executable, "-m", "tests.support.mount_namespaces", ray_directory, home],
            ray_directory,
            (ray_directory / "ready").exists,
            env=environment | {"PYTHONPATH": str(Path(__file__).parents[2])},
        ),
        run_postgresql(),
        run_object_store(s3_directory),
    ]
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        for name, value in S3_SETTINGS.items():
            patch.setenv(name, value)
        with ThreadPoolExecutor(2) as pool:  # each server loads on one core
            *_, launcher, database_url, storage_uri = pool.map(stack.enter_context, servers)
        settings = json.loads((ray_directory / "ready").read_text()) | {
            "KITHFACE_DATABASE_URL": database_url,
            "KITHFACE_STORAGE": storage_uri,
            "KITHFACE_PREFECT_URL": prefect_url.replace("//", f"//{PREFECT_LOGIN}@"),
            "KITHFACE_MLFLOW_URL": mlflow_url,
            "KITHFACE_API_REPLICAS": "2",
        }
        yield Cluster(home, settings, psutil.Process(launcher.pid))


@pytest.fixture(scope="module")
def kithface(cluster, tmp_path_factory):
    """A test may stop the service, so each fixture that needs it calls `up`."""
    kithface = CliRunner(cluster.home, **cluster.settings)
    directory = tmp_path_factory.mktemp("inputs")
    (directory / "tiny.onnx").write_bytes(create_tiny_encoder().onnx)
    kithface("model", "add", directory / "tiny.onnx")
    for photos in (
        write_synthetic_images(directory / "day", range(40)),
        write_synthetic_images(directory / "night", range(100, 140), camera=simulate_low_light),
    ):
        kithface("data", "import", photos, "--name", photos.name, "--aligned")
    yield kithface
    kithface("down")


@pytest.fixture
def client(kithface):
    """Version 1 serves, and exactly the people in FACES are enrolled."""
    with Client(kithface("up")["url"], (kithface.home / "token").read_text()) as client:
        for person in client.people():
            client.forget(person.name)
        if client.status().model != 1:
            client.rollback()
        for name, face in FACES.items():
            client.enroll(name, face, basis="consent", aligned=True, allow_duplicate=True)
        yield client


@pytest.fixture(scope="module")
def onboarding_run(cluster, kithface, tmp_path_factory):
    """A user's own script registers version 2, through the on-demand Prefect deployment."""
    api_url, directory = f"{kithface('up')['prefect_url']}/api", tmp_path_factory.mktemp("script")
    deployment_url = f"{api_url}/deployments/name/onboard-dataset/kithface"
    login = tuple(PREFECT_LOGIN.split(":"))
    # The scheduler cancels the runs that are pending before it polls.
    wait_until(
        lambda: httpx.get(deployment_url, auth=login, timeout=60).json().get("status") == "READY"
    )
    environment = os.environ | SERVER_ENVIRONMENT
    environment |= {
        "PREFECT_API_URL": api_url,
        "PREFECT_API_AUTH_STRING": PREFECT_LOGIN,
        "PREFECT_HOME": str(directory),
    }
    command, training_nodes = [sys.executable, "-c", USER_FLOW_SCRIPT], set()
    with subprocess.Popen(
        command, env=environment, cwd=directory, stdout=subprocess.PIPE, text=True
    ) as script:
        while script.poll() is None:
            training_nodes |= cluster.find_nodes("RayTrainWorker")
            with suppress(subprocess.TimeoutExpired):
                script.wait(1)
        return OnboardingRun(script.stdout.read(), training_nodes)


@contextmanager
def generate_load(client, thread_count=16):
    """Identifies a large image continuously. Raises on exit if any request failed."""
    image, stop = encode_face(resize_image(draw_face(5000, 0), 2000, 2000)), threading.Event()

    def send_requests():
        while not stop.is_set():
            assert client.identify(image, aligned=True)[0].model == 1

    with ThreadPoolExecutor(thread_count) as pool:
        futures = [pool.submit(send_requests) for _ in range(thread_count)]
        try:
            yield
        finally:
            stop.set()
    for future in futures:
        future.result()


def wait_for_two_encoders(kithface):
    """A replica's process exists long before Serve routes requests to it."""
    command = [sys.executable, "-P", "-c", WAIT_FOR_TWO_ENCODERS_SCRIPT]
    subprocess.run(command, env=kithface.environment, timeout=240, check=True)


def get_cpu_seconds(process):
    return process.cpu_times().user + process.cpu_times().system


def test_api_replicas_stay_on_the_supervisors_node(cluster, client):
    earlier_ids = {decision.id for decision in client.decisions()}
    assert cluster.find_nodes("ServeReplica:kithface:matcher") == {"head"}
    assert [client.identify(face, aligned=True)[0].name for face in FACES.values()] == list(FACES)
    assert [d.name for d in client.decisions() if d.id not in earlier_ids] == list(FACES)[::-1]
    assert client.profile(client.people()[0].id).enrolments[0].basis == "consent"


def test_load_starts_a_second_encoder_and_the_second_node_serves(cluster, kithface, client):
    with generate_load(client):
        wait_for_two_encoders(kithface)
        replicas = cluster.find_processes(ENCODER_TITLE)
        assert len(replicas) == 2
        # An idle replica does not use this much CPU time within the timeout.
        min_cpu_seconds = {process: get_cpu_seconds(process) + 2 for process in replicas}
        wait_until(lambda: all(get_cpu_seconds(p) > min_cpu_seconds[p] for p in replicas), 60)
    assert "second" in replicas.values()


def test_user_flow_onboards_on_both_nodes(onboarding_run, kithface, client):
    assert "Version 2" in onboarding_run.output
    assert onboarding_run.training_nodes == {"head", "second"}
    with kithface.connect_http() as api:
        runs = api.get("/runs").json()
    assert {run["flow"] for run in runs["runs"]} == {"onboard", "onboard-dataset"}
    assert "s3cret" not in json.dumps([runs, kithface("status")])


def test_promotion_reaches_every_replica(onboarding_run, cluster, kithface, client):
    if len(cluster.find_processes(ENCODER_TITLE)) < 2:
        with generate_load(client):
            wait_for_two_encoders(kithface)
    client.promote(2, "It is only a test.")
    for name, face in [*FACES.items()] * 2:
        [result] = client.identify(face, aligned=True)
        assert (result.model, result.name in (name, None)) == (2, True)
        assert result.score == pytest.approx(1, abs=0.01)
    assert [model.champion for model in client.models()] == [False, True]
    assert client.rollback() == 1


def test_records_are_stored_only_on_the_servers(onboarding_run, kithface):
    assert kithface("data", "forget", "night", "person 100")["name"] == "night"
    assert kithface("audit", "verify")["ok"]
    lineage = kithface("audit", "model", 2)
    run_url = f"{lineage['mlflow_uri']}/api/2.0/mlflow/runs/get?run_id={lineage['mlflow_run_id']}"
    assert httpx.get(run_url).json()["run"]["info"]["artifact_uri"].startswith("s3://faces/store/")
    assert [f for f in kithface.home.rglob("*") if f.suffix in (".db", ".arrow", ".onnx")] == []
    assert "pg_dump" in kithface.get_error("backup", kithface.home / "backup.zip")


def test_dropped_database_connections_lose_no_enrollment(cluster, client):
    def enroll_with_retries(person):
        def try_to_enroll():
            with suppress(UnavailableError):
                face = encode_face(draw_face(person, 0))
                return client.enroll(f"{person}", face, aligned=True, allow_duplicate=True)

        return wait_until(try_to_enroll).name

    terminate_other_connections = """
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE pid != pg_backend_pid() AND backend_type = 'client backend'
    """
    with (
        ThreadPoolExecutor(3) as pool,
        psycopg.connect(cluster.settings["KITHFACE_DATABASE_URL"], autocommit=True) as database,
    ):
        acknowledged_names, dropped_count = set(), 0
        for name in pool.map(enroll_with_retries, range(6000, 6030)):
            acknowledged_names.add(name)
            dropped_count += database.execute(terminate_other_connections).rowcount
    assert dropped_count >= 30
    enrolled_names = {person.name for person in wait_until(client.people)}
    assert enrolled_names == acknowledged_names | FACES.keys()


def test_client_streams_decisions_and_raises_typed_errors(kithface, client):
    with pytest.raises(NotFoundError, match="Nobody named"):
        client.forget("Nobody")
    with pytest.raises(ForbiddenError), Client(kithface("status")["url"], "invalid") as anonymous:
        anonymous.status()
    client.identify(FACES["Zoë 5000"], camera="Door", aligned=True)
    assert next(client.follow(camera="Door", after=0)).name == "Zoë 5000"
    assert client.forget("zoë 5000").name == "Zoë 5000"


def test_down_stops_the_actors_and_leaves_the_cluster_running(cluster, kithface, client):
    client.models()  # this actor starts on first use, as the writers did for the enrollments
    titles = ["Serve", IdentityWriterActor.__name__, ModelAdminActor.__name__]
    assert [title for title in titles if not cluster.find_processes(title)] == []
    kithface("down")
    wait_until(lambda: not any(map(cluster.find_processes, titles)))
    assert [process.name() for process in cluster.launcher.children()].count("raylet") == 2
