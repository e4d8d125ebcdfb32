"""The Ray Serve application: the encoder deployment, and the matcher that serves the API."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray import serve
from ray.serve.handle import DeploymentHandle

from kithface.errors import KithfaceError
from kithface.store.serving_model import ServingModel
from kithface.workspace import Workspace
from serving.actors.clients import create_identity_writers, create_model_admin
from serving.actors.handle import kill_service_actors
from serving.actors.model_admin import ControlPlaneEndpoints
from serving.api.authorization import OwnerToken
from serving.api.shared_socket import SharedSocket
from serving.encoder.worker import EncoderWorker
from serving.matcher.endpoint import MatcherEndpoint
from serving.rpc import DeploymentClient, submit_call

APPLICATION_NAME = "kithface"
# Replicas reserve no CPU, or on a small machine they would leave none for training.
# Ray spreads over nodes only the actors that request some resource.
_MINIMAL_RESOURCES = {"num_cpus": 0, "memory": 2**20}
_DEPLOYMENT_OPTIONS: dict[str, Any] = {
    "logging_config": {"enable_access_log": False},
    "graceful_shutdown_wait_loop_s": 0.2,
    "graceful_shutdown_timeout_s": 5,
    "health_check_period_s": 2,
}


@dataclass(frozen=True, kw_only=True)
class MatcherConfig:
    workspace: Workspace
    socket: SharedSocket
    owner_token: OwnerToken
    endpoints: ControlPlaneEndpoints
    identity_writer_count: int
    """Fixed at the start, so that replicas agree on each person's writer as the cluster grows."""


@serve.deployment(name="encoder", max_ongoing_requests=64, **_DEPLOYMENT_OPTIONS)
class EncoderDeployment(EncoderWorker):
    pass


@serve.deployment(name="matcher", max_ongoing_requests=2000, **_DEPLOYMENT_OPTIONS)
class MatcherDeployment(MatcherEndpoint):
    """Cameras call its methods. HTTP requests reach the replica directly, on the shared socket."""

    async def __init__(  # type: ignore[misc]  # Serve awaits it, on the replica's event loop
        self, config: MatcherConfig, encoder: DeploymentHandle[Any]
    ) -> None:
        # Neither the supervisor nor an encoder replica needs these.
        from serving.api.app import create_api
        from serving.matcher.dependencies import ApiDependencies

        dependencies = ApiDependencies(
            config.workspace,
            DeploymentClient(encoder),
            create_identity_writers(config.workspace, config.identity_writer_count),
            create_model_admin(config.workspace, config.endpoints),
        )
        super().__init__(dependencies)
        self._http_task = config.socket.serve(create_api(dependencies, config.owner_token))

    async def check_health(self) -> None:
        """Serve restarts the replica if its HTTP server has failed."""
        if self._http_task.done():
            self._http_task.result()


@contextmanager
def deploy_application(
    workspace: Workspace,
    model: ServingModel,
    socket: SharedSocket,
    endpoints: ControlPlaneEndpoints,
) -> Iterator[tuple[DeploymentClient[EncoderWorker], DeploymentClient[MatcherEndpoint]]]:
    """Yields once the API answers."""
    config, resources = workspace.config, ray.cluster_resources()
    cpu_count, gpu_count = int(resources.get("CPU", 1)), resources.get("GPU", 0)
    lacks_resources = config.encoder_cpus > cpu_count or config.encoder_gpus > gpu_count
    if lacks_resources and not config.serving_address:  # a user's cluster may scale up
        raise KithfaceError(
            "KITHFACE_ENCODER_CPUS or _GPUS asks for more than this machine has: "
            f"{cpu_count} CPUs and {gpu_count:g} GPUs."
        )
    kill_service_actors()
    serve.start(proxy_location="Disabled", logging_config=_DEPLOYMENT_OPTIONS["logging_config"])
    encoder_deployment: Any = EncoderDeployment
    encoder = encoder_deployment.options(
        autoscaling_config={
            "min_replicas": 1,
            "max_replicas": config.encoder_replicas or max(2, cpu_count // 4),
            "target_ongoing_requests": 8,
            "upscale_delay_s": 10,
            "downscale_delay_s": 300,
        },
        ray_actor_options=_MINIMAL_RESOURCES
        | {"num_cpus": config.encoder_cpus, "num_gpus": config.encoder_gpus},
    ).bind(workspace, model)
    matcher_config = MatcherConfig(
        workspace=workspace,
        socket=socket,
        owner_token=OwnerToken.from_workspace(workspace),
        endpoints=endpoints,
        identity_writer_count=config.actors_per_core * cpu_count,
    )
    matcher_deployment: Any = MatcherDeployment
    matcher = matcher_deployment.options(
        num_replicas=config.api_replicas,
        ray_actor_options=_MINIMAL_RESOURCES
        | {"label_selector": {"ray.io/node-id": endpoints.node_id}},
    ).bind(matcher_config, encoder)
    try:
        matcher_handle = serve.run(matcher, name=APPLICATION_NAME, route_prefix=None)
        # Records may have expired while the service was stopped.
        submit_call(matcher_handle, MatcherEndpoint.expire_records)
        encoder_handle = serve.get_deployment_handle("encoder", APPLICATION_NAME)
        yield DeploymentClient(encoder_handle), DeploymentClient(matcher_handle)
    finally:
        if config.serving_address:  # a local Ray ends with the service
            serve.delete(APPLICATION_NAME)
            kill_service_actors()
            if not serve.status().applications:
                serve.shutdown()
