"""Runs two Ray nodes, as a user's own cluster. The second cannot access the workspace.

    python -m tests.support.mount_namespaces OUTPUT_DIRECTORY WORKSPACE

It writes the environment variables with which Kithface connects to OUTPUT_DIRECTORY/ready.
"""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

from kithface.common.files import write_atomically
from tests.support.ray_nodes import start_two_nodes


def hide_workspace(workspace_directory, node_home):
    """Applies to the processes that this one starts afterwards."""
    os.unshare(os.CLONE_NEWNS)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "ro", "none", workspace_directory], check=True)
    os.environ.update(KITHFACE_HOME=str(node_home), IS_SECOND_NODE="1")


def run_cluster(output_directory, workspace_directory):
    before_second_node = partial(hide_workspace, workspace_directory, output_directory / "second")
    with start_two_nodes(output_directory / "first", before_second_node) as nodes:
        settings = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
        settings["KITHFACE_RAY_ADDRESS"] = nodes.cluster.address
        write_atomically(output_directory / "ready", json.dumps(settings).encode())
        signal.pause()


if __name__ == "__main__":
    run_cluster(*map(Path, sys.argv[1:]))
