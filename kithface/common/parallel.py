"""An order-preserving parallel map with a bounded buffer."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

from kithface.common.hardware import get_cpu_count


def get_default_worker_count() -> int:
    """Capped, because each worker may keep a decoded photo of hundreds of megabytes in memory."""
    return min(8, get_cpu_count())


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int, buffer_size: int
) -> Generator[Result]:
    """Submits at most `buffer_size` items beyond the one whose result is yielded next.

    No call is still running once the generator has ended, raised or been closed. Threads suffice,
    since decoding, detection, hashing and writing release the GIL. Calling this needs Python 3.14.
    """
    executor = ThreadPoolExecutor(worker_count)
    try:
        yield from executor.map(function, items, buffersize=buffer_size)
    finally:
        executor.shutdown(cancel_futures=True)
