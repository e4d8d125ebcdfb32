from contextlib import closing

import pytest

from kithface.store.cameras import CameraRepository
from kithface.store.database import open_database
from kithface.workspace import Workspace
from tests.support.servers import wait_until
from tests.support.shared_data import DETECTOR_FILE

pytestmark = pytest.mark.slow


def test_camera_actors_are_spread_across_nodes(ray_nodes, shared, tmp_path):
    import ray

    from serving.cameras.manager import CameraManager

    def list_actor_node_ids():
        return [
            actor["Address"]["NodeID"]
            for actor in ray._private.state.actors(actor_state_name="ALIVE").values()
            if actor["ActorClassName"] == "CameraActor"
        ]

    workspace = Workspace.open(tmp_path)
    workspace.detector_file.write_bytes(DETECTOR_FILE.read_bytes())
    engine = open_database(workspace)
    for name in "abcd":
        CameraRepository(engine).add(name, "push", learn=True)
    # Without frames, the actors call neither the encoder nor the matcher.
    with closing(CameraManager(workspace, engine, encoder=None, matcher=None)) as manager:
        manager.sync()
        wait_until(lambda: len(list_actor_node_ids()) == 4)
        assert len(set(list_actor_node_ids())) == 2
    wait_until(lambda: not list_actor_node_ids())
