import threading
from itertools import count

import pytest

from kithface.common.parallel import map_in_order


def test_results_keep_the_input_order():
    second_finished = threading.Event()

    def finish_second_item_first(item):
        if item == 0:
            assert second_finished.wait(60)
        second_finished.set()
        return item

    assert list(map_in_order(finish_second_item_first, range(6), 2, 2)) == list(range(6))


def test_input_is_read_lazily_up_to_the_buffer_size():
    items = count()
    results = map_in_order(str, items, worker_count=2, buffer_size=3)
    assert next(results) == "0"
    assert next(items) == 1 + 3
    results.close()


@pytest.mark.parametrize("exit_mode", ["close", "error"])
def test_early_exit_stops_all_workers(exit_mode):
    threads = set()

    def fail_on_second_item(item):
        threads.add(threading.current_thread())
        return 1 / (item - 1)

    results = map_in_order(fail_on_second_item, count(), worker_count=2, buffer_size=8)
    next(results)
    if exit_mode == "close":
        results.close()
    else:
        with pytest.raises(ZeroDivisionError):
            next(results)
    assert not any(thread.is_alive() for thread in threads)
