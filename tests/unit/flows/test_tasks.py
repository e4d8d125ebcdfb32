import pytest
from prefect.cache_policies import NO_CACHE
from prefect.states import Failed

from flows.tasks import define_task
from kithface.errors import KithfaceError, NotFoundError


@define_task("example")
def example_task():
    pass


def test_a_task_neither_hashes_arguments_nor_persists_results():
    assert (example_task.cache_policy, example_task.persist_result) == (NO_CACHE, False)


@pytest.mark.parametrize(
    ("error", "expected"), [(OSError(), True), (KithfaceError(), False), (NotFoundError(), False)]
)
def test_only_unexpected_errors_are_retried(error, expected):
    assert example_task.retries > 0
    assert example_task.retry_condition_fn(example_task, None, Failed(data=error)) == expected
