"""The options that all Prefect tasks share."""

from collections.abc import Callable
from typing import Any

from prefect import State, Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun

from kithface.errors import KithfaceError, UnavailableError

_RETRY_DELAY_SECONDS = [2.0, 10.0]


def define_task[**Arguments, Result](
    name: str, retries: int = len(_RETRY_DELAY_SECONDS)
) -> Callable[[Callable[Arguments, Result]], Task[Arguments, Result]]:
    """Returns a decorator. Pass `retries=0` for a function that is not idempotent.

    Arguments and results contain weights and people's names, so they are neither hashed for a
    cache key nor persisted.
    """

    def decorate(function: Callable[Arguments, Result]) -> Task[Arguments, Result]:
        return Task(
            function,
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=retries,
            retry_delay_seconds=_RETRY_DELAY_SECONDS,
            retry_condition_fn=_is_retryable,
        )

    return decorate


def _is_retryable(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> bool:
    """Any other `KithfaceError` describes the input or the stored state, so it would recur."""
    return isinstance(state.data, UnavailableError) or not isinstance(state.data, KithfaceError)
