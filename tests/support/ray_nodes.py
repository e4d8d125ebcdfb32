"""A Ray cluster of two nodes on this machine, with one CPU each, on loopback."""

import os
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from kithface.workspace import Workspace
from kithface_cli.runtime import environment
from kithface_cli.runtime.compat import override_ray_home

_NODE_RESOURCES = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 2**30}


class TwoNodeCluster:
    def __init__(self, workspace, cluster):
        self.workspace, self.cluster = workspace, cluster

    def add_second_node(self):
        self._second_node = self.cluster.add_node(node_ip_address="127.0.0.2", **_NODE_RESOURCES)

    def kill_second_node(self):
        self.cluster.remove_node(self._second_node, allow_graceful=False)


@contextmanager
def start_two_nodes(home, before_second_node=lambda: None):
    """Changes this process's environment and working directory. Call it before importing Ray."""
    workspace = Workspace.open(home)
    environment.configure_process_environment(workspace)
    environment.configure_local_ray(workspace.get_owner_token())
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
    os.environ["RES_OPTIONS"] = "attempts:0"  # PyTorch would send DNS queries for its peers
    import ray
    from ray.cluster_utils import Cluster

    with (
        override_ray_home(workspace.ensure_directory("ray")),
        TemporaryDirectory(prefix="kithface-", dir="/tmp", ignore_cleanup_errors=True) as temp,
    ):
        os.environ["RAY_TMPDIR"] = temp  # or this cluster becomes the machine's default one
        cluster = Cluster(True, head_node_args=_NODE_RESOURCES | {"include_dashboard": False})
        try:
            before_second_node()
            nodes = TwoNodeCluster(workspace, cluster)
            nodes.add_second_node()
            ray.init(cluster.address, log_to_driver=False)
            cluster.wait_for_nodes()
            yield nodes
        finally:
            ray.shutdown()
            cluster.shutdown()


def find_training_workers():
    """Returns the node id of each live Ray Train worker, by process id."""
    import ray

    actors = ray._private.state.actors(actor_state_name="ALIVE").values()
    workers = (actor for actor in actors if actor["ActorClassName"] == "RayTrainWorker")
    return {actor["Pid"]: actor["Address"]["NodeID"] for actor in workers}
