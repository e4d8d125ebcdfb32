"""The checks of infra/ that need neither a Docker daemon nor a Kubernetes cluster."""

import json
import os
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from kithface.config import Config
from tests.support.servers import skip_unless

INFRA = Path(__file__).parents[1] / "infra"
SECRETS = {"GRAFANA_PASSWORD": "password", "METRICS_TOKEN": "token"}
*RESOURCES, RAY_CLUSTER = yaml.safe_load_all((INFRA / "kubernetes/kithface.yaml").read_text())


def render_compose_config(**environment):
    skip_unless(shutil.which("docker-compose"), "Docker Compose is not installed")
    files = [f"--file=compose{part}.yaml" for part in ("", ".cuda", ".monitoring")]
    command = ["docker-compose", "--env-file=/dev/null", *files, "config", "--format=json"]
    environment["PATH"] = os.environ["PATH"]
    return subprocess.run(command, cwd=INFRA, env=environment, capture_output=True, text=True)


def test_compose_publishes_only_on_loopback_and_mounts_existing_files():
    services = json.loads(render_compose_config(**SECRETS).stdout)["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    bind_mounts = [v for service in services for v in service["volumes"] if v["type"] == "bind"]
    assert bind_mounts
    assert all(Path(mount["source"]).is_file() for mount in bind_mounts)


@pytest.mark.parametrize("missing_name", SECRETS)
def test_no_secret_has_a_default(missing_name):
    result = render_compose_config(
        **{name: SECRETS[name] for name in SECRETS.keys() - {missing_name}}
    )
    assert result.returncode
    assert missing_name in result.stderr


def test_manifests_match_the_kubernetes_schemas():
    """The validator has no RayCluster schema, so its pod templates are checked separately."""
    spec = RAY_CLUSTER["spec"]
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, **group["template"]}
        for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"])
    ]
    for resource in (*RESOURCES, *pods):
        assert kubernetes_validate.validate(resource, "1.33", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(pods[0] | {"spec": {"contaners": []}}, "1.33", strict=True)


def test_manifests_and_dockerfile_match_the_code():
    assert RAY_CLUSTER["spec"]["rayVersion"] == version("ray")
    python_version = (INFRA.parent / ".python-version").read_text().strip()
    assert f" python={python_version} " in (INFRA / "Dockerfile").read_text()
    settings = {k.removeprefix("KITHFACE_").lower(): v for k, v in RESOURCES[0]["data"].items()}
    assert (
        Config(**settings).training_gpus
        <= RAY_CLUSTER["spec"]["workerGroupSpecs"][1]["maxReplicas"]
    )
