"""A real Prometheus, with the configuration in infra/, scrapes the running service."""

import json
import shutil
from pathlib import Path

import httpx
import pytest

from tests.support.servers import find_free_ports, run_process, skip_unless, wait_until

pytestmark = pytest.mark.slow

MONITORING_DIRECTORY = Path(__file__).parents[3] / "infra/monitoring"


def test_every_panel_has_data_and_a_silent_camera_raises_an_alert(
    kithface, api, camera_cleanup, tmp_path
):
    skip_unless(shutil.which("prometheus"), "Prometheus is not installed")
    api.post("/cameras", data={"name": "Silent", "url": "push"}).raise_for_status()
    config_file = shutil.copytree(MONITORING_DIRECTORY, tmp_path / "config") / "prometheus.yml"
    config = config_file.read_text().replace("15s", "2s\n  evaluation_interval: 1s")
    config_file.write_text(config.replace("kithface:8470", api.base_url.netloc.decode()))
    config_file.with_name("token").write_text(kithface.create_token("Prometheus", "auditor"))
    address = f"127.0.0.1:{find_free_ports(1)[0]}"

    def run_query(query):
        response = httpx.get(f"http://{address}/api/v1/query", params={"query": query})
        return response.raise_for_status().json()["data"]["result"]

    command = ["prometheus", f"--config.file={config_file}", f"--web.listen-address={address}"]
    with run_process(command, tmp_path, lambda: httpx.get(f"http://{address}/-/ready").is_success):
        panels = json.loads((MONITORING_DIRECTORY / "dashboard.json").read_text())["panels"]
        wait_until(lambda: all(run_query(panel["targets"][0]["expr"]) for panel in panels))
        wait_until(lambda: run_query('ALERTS{alertname="CameraSilent", camera="Silent"}'))
