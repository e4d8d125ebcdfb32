"""A typed client for a named Ray actor that starts on first use."""

import asyncio
from collections.abc import Callable
from typing import Any, Concatenate

import ray

from serving.rpc import await_remote_call, submit_call

NAMESPACE = "kithface"


class ActorClient[Target]:
    """Calls the methods of an actor of class `Target`, and replaces the actor if it dies."""

    def __init__(self, get_handle: Callable[[], Any]) -> None:
        self._get_handle, self._handle = get_handle, None

    async def call[**Parameters, Result](
        self,
        method: Callable[Concatenate[Target, Parameters], Result],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Result:
        if self._handle is None:
            self._handle = await asyncio.to_thread(self._get_handle)
        reference = submit_call(self._handle, method, *args, **kwargs)
        result: Result = await await_remote_call(self._await_or_reset_handle(reference))
        return result

    async def _await_or_reset_handle(self, reference: Any) -> Any:
        try:
            return await reference
        except ray.exceptions.ActorDiedError:
            self._handle = None
            raise


def create_actor_client[Target, **Parameters](
    actor_class: Callable[Parameters, Target],
    ray_options: dict[str, Any],
    *args: Parameters.args,
    **kwargs: Parameters.kwargs,
) -> ActorClient[Target]:
    """All clients with the same "name" in `ray_options` share one actor."""
    options = ray_options | {
        "namespace": NAMESPACE,
        "get_if_exists": True,
        "lifetime": "detached",
        "num_cpus": 0,
        "max_restarts": -1,
    }

    def get_handle() -> Any:
        remote_class: Any = ray.remote(actor_class)
        return remote_class.options(**options).remote(*args, **kwargs)

    return ActorClient(get_handle)


def kill_service_actors() -> None:
    """They are detached, so on a user's cluster they would outlive the service."""
    actors: Any = ray.util.list_named_actors(all_namespaces=True)
    for actor in actors:
        if actor["namespace"] == NAMESPACE:
            ray.kill(ray.get_actor(actor["name"], NAMESPACE))
