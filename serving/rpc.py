"""Typed calls to other processes.

A client takes the remote method itself, as in `client.call(EncoderWorker.embed, model, crops)`,
so mypy checks its name, its arguments and its result.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Concatenate

import ray

from kithface.errors import UnavailableError
from ray_jobs.errors import unwrap_remote_errors

_BLOCKING_TIMEOUT_SECONDS = 10


class DeploymentClient[Target]:
    """Calls the async methods of a Ray Serve deployment of `Target`. It can be pickled."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    async def call[**Parameters, Result](
        self,
        method: Callable[Concatenate[Target, Parameters], Awaitable[Result]],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Result:
        response: Awaitable[Result] = submit_call(self._handle, method, *args, **kwargs)
        return await await_remote_call(response)

    def call_blocking[**Parameters, Result](
        self,
        method: Callable[Concatenate[Target, Parameters], Awaitable[Result]],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Result:
        """For a thread without an event loop. Raises TimeoutError after ten seconds."""
        with unwrap_remote_errors():
            response = submit_call(self._handle, method, *args, **kwargs)
            result: Result = response.result(timeout_s=_BLOCKING_TIMEOUT_SECONDS)
        return result


def submit_call[Target, **Parameters](
    handle: Any,
    method: Callable[Concatenate[Target, Parameters], object],
    *args: Parameters.args,
    **kwargs: Parameters.kwargs,
) -> Any:
    """Starts `method` on an actor or a deployment, and returns Ray's reference to its result."""
    return getattr(handle, method.__name__).remote(*args, **kwargs)


async def await_remote_call[Result](remote_call: Awaitable[Result]) -> Result:
    """Raises UnavailableError if the remote process has died."""
    try:
        with unwrap_remote_errors():
            return await remote_call
    except ray.exceptions.RayActorError, ray.exceptions.ObjectLostError:
        raise UnavailableError("A part of the service is restarting. Try again.") from None
