"""The demo, installed from a wheel outside the checkout, with every network call traced."""

import json
import os
import re
import shutil
import subprocess
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

import pytest
from mlflow import MlflowClient

from tests.support.cli import CliRunner
from tests.support.environments import build_wheel, create_environment
from tests.support.servers import skip_unless

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
# The namespace has a default route, as a real machine does, but its gateway does not exist.
ISOLATION_SCRIPT = """
    ip link set lo up
    ip link add out type veth peer name peer0 && ip address add 192.0.2.1/24 dev out &&
        ip link set out up && ip link set peer0 up && ip route add default via 192.0.2.2
    exec "$@"
"""
TRACED_SYSCALLS = "connect,sendto,sendmsg,sendmmsg"


class DemoRun(NamedTuple):
    directory: Path
    report: dict


@pytest.fixture(scope="module")
def installed_program(tmp_path_factory):
    """In a new environment that has the wheel, and uses only the dependencies of this one."""
    directory = tmp_path_factory.mktemp("installed")
    return create_environment(directory / "env", build_wheel(CHECKOUT, directory)) / "kithface"


@pytest.fixture(scope="module")
def demo(installed_program, tmp_path_factory):
    unshare = ["unshare", "--net", "--map-root-user"]
    skip_unless(shutil.which("strace") and shutil.which("ip"), "strace and iproute2 are needed")
    skip_unless(subprocess.run([*unshare, "true"]).returncode == 0, "no network namespaces")
    directory = tmp_path_factory.mktemp("demo")
    for package in ("project/flows", "project/serving"):
        (directory / package).mkdir(parents=True)
        (directory / package / "__init__.py").write_text("raise SystemExit('the wrong package')")
    (directory / "home").mkdir()
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", TRACED_SYSCALLS]
    strace += ["-o", directory / "trace"]
    command = [installed_program, "demo", "--workspace", directory / "workspace", "--json"]
    result = subprocess.run(
        [*unshare, "bash", "-c", ISOLATION_SCRIPT, "-", *strace, *command],
        cwd=directory / "project",
        env={"PATH": os.environ["PATH"], "HOME": str(directory / "home")},
        stdout=subprocess.PIPE,
        check=True,
    )
    return DemoRun(directory, json.loads(result.stdout))


def test_demo_connects_only_to_loopback(demo):
    trace = (demo.directory / "trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace))
    assert "127.0.0.1" in addresses
    assert [a for a in addresses if not ip_address(a.removeprefix("::ffff:")).is_loopback] == []


def test_demo_writes_only_to_its_workspace(demo):
    directory = demo.directory
    assert (
        sorted(path.name for path in (directory / "project").rglob("*.py*")) == ["__init__.py"] * 2
    )
    assert len(list((directory / "project").iterdir())) == 2
    assert [path for path in (directory / "home").rglob("*") if path.is_file()] == []


def test_onboarding_improves_tar_and_the_new_version_serves(demo):
    report = demo.report
    assert report["generated"]
    assert "generated" in report["note"]
    model, after = report["model"], report["identification"]["after"]
    assert model["comparisons"]["new-camera"]["interval"][0] > 0
    assert model["comparisons"]["old-camera"]["change"] >= -0.02
    assert (model["passed"], model["champion"], after["model"]) == (True, True, 2)
    # These are 40 queries each, of single faces of about 18 pixels, to a tiny encoder.
    assert after["named"] >= 0.65 * after["known"]
    assert after["false_matches"] <= 0.1 * after["strangers"]


def test_lineage_is_readable_through_mlflow(demo):
    model = demo.report["model"]
    assert (model["parent"], model["method"]) == (1, "fawf")
    assert model["settings"]["workers"] == min(4, os.cpu_count())
    datasets = CliRunner(demo.directory / "workspace")("data", "list")["datasets"]
    digests = {dataset["name"]: dataset["digest"] for dataset in datasets}
    assert [dataset["digest"] for dataset in model["datasets"]] == [digests["new-camera"]]

    client = MlflowClient(model["mlflow_uri"], model["mlflow_uri"])
    run = client.get_run(client.get_model_version_by_alias("kithface", "champion").run_id)
    assert run.info.run_id == model["mlflow_run_id"]
    assert [entry.dataset.name for entry in run.inputs.dataset_inputs] == ["new-camera"]
    assert run.data.metrics["new_camera/tar_at_far_0.001"] > 0.5
    assert len(client.get_metric_history(run.info.run_id, "loss")) > 10


def test_diverged_run_registers_nothing(demo):
    kithface = CliRunner(demo.directory / "workspace")
    arguments = ("onboard", "new-camera", "--learning-rate", "1e30", "--workers", 1)
    assert "diverged" in kithface.get_error(*arguments)
    assert [model["version"] for model in kithface("model", "list")["models"]] == [1, 2]
    # Only the failed run has a directory: the demo's own two were removed when they registered.
    assert len(list((kithface.home / "storage/runs").iterdir())) == 1
