import hashlib
import subprocess
import tarfile
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

from tests.support.environments import build_wheel, create_environment
from tests.support.servers import skip_unless

CHECKOUT = Path(__file__).parents[2]
RELEASE_COMMITS = {"0.1.0": "3069460"}


def select_changed_pins(constraints_file):
    """The release's pins that differ from this environment's versions.

    PyTorch is excluded: it is several gigabytes, and no stored format depends on it.
    """
    installed = {(canonicalize_name(d.name), d.version) for d in distributions()}
    pins = (line.split("==") for line in constraints_file.read_text().split())
    return [
        f"{name}=={version}"
        for name, version in pins
        if name != "torch" and (canonicalize_name(name), version) not in installed
    ]


@pytest.fixture(scope="package", params=RELEASE_COMMITS)
def released_program(request, tmp_path_factory):
    """A release's `kithface`, with the dependency versions that it pinned. Cached in `build/`."""
    commit, directory = RELEASE_COMMITS[request.param], tmp_path_factory.mktemp("release")
    command = ["git", "-C", CHECKOUT, "archive", "--output", directory / "source.tar", commit]
    skip_unless(subprocess.run(command).returncode == 0, f"commit {commit} is not in the history")
    with tarfile.open(directory / "source.tar") as archive:
        archive.extractall(directory / "source", filter="data")
    pins = select_changed_pins(directory / "source/constraints.txt")
    environment = CHECKOUT / "build/releases" / commit
    cache_key_file = environment / hashlib.sha256(repr([CHECKOUT, pins]).encode()).hexdigest()
    if not cache_key_file.exists():
        create_environment(environment, build_wheel(directory / "source", directory), *pins)
        cache_key_file.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)  # a checkout on it would shadow the release
        yield environment / "bin/kithface"
