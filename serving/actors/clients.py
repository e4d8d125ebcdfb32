"""Creates the clients of the service's actors."""

from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kithface.workspace import Workspace
from serving.actors.handle import ActorClient, create_actor_client
from serving.actors.identity_writer import IdentityWriterActor
from serving.actors.model_admin import ControlPlaneEndpoints, ModelAdminActor


def create_identity_writers(
    workspace: Workspace, actor_count: int
) -> list[ActorClient[IdentityWriterActor]]:
    """Ray retries a call if its actor dies, which is safe because each method is idempotent."""
    return [
        create_actor_client(
            IdentityWriterActor, {"name": f"identity-{index}", "max_task_retries": 3}, workspace
        )
        for index in range(actor_count)
    ]


def create_model_admin(
    workspace: Workspace, endpoints: ControlPlaneEndpoints
) -> ActorClient[ModelAdminActor]:
    options = {
        "name": "model-admin",
        "scheduling_strategy": NodeAffinitySchedulingStrategy(endpoints.node_id, soft=False),
        "max_concurrency": 4,
    }
    return create_actor_client(ModelAdminActor, options, workspace, endpoints)
