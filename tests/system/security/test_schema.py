"""Schemathesis calls every route with requests that are valid and invalid under the schema."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

HOOKS = """
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    if "://" in repr(case.body):
        case.body = {"name": "Fuzzed", "url": "push"}  # a camera would connect to a random host
"""


@pytest.fixture
def champion_reset(kithface):
    """A generated request may promote a version that another test has registered."""
    yield
    kithface("model", "promote", 1, "--reason", "Test teardown.")


def test_no_request_causes_a_server_error(api, camera_cleanup, champion_reset, tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.base_url}openapi.json"]
    command += ["--header", f"Authorization: {api.headers['Authorization']}", "--seed=0"]
    command += ["--checks=not_a_server_error", "--max-examples=30", "--phases=coverage,fuzzing"]
    command += ["--exclude-path=/v1/decisions/stream", "--request-timeout=60"]  # an endless stream
    environment = os.environ | {"SCHEMATHESIS_HOOKS": "hooks.py"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    print(result.stdout)
    assert result.returncode == 0, result.stderr
