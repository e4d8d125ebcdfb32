"""Repeats a request that a promotion has interrupted."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import wraps
from typing import Any

from kithface.errors import ModelChangedError


def retry_on_model_change[**Parameters, Result](
    function: Callable[Parameters, Coroutine[Any, Any, Result]],
) -> Callable[Parameters, Coroutine[Any, Any, Result]]:
    """`function` must read the serving model anew on each call."""

    @wraps(function)
    async def call_with_retry(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        while True:
            with suppress(ModelChangedError):
                return await function(*args, **kwargs)

    return call_with_retry
