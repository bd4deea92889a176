"""`limit_threads` holds while any block is open, and leaves the process as it found it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn.cluster  # noqa: F401  It loads both OpenMP and BLAS.
from threadpoolctl import threadpool_info, threadpool_limits

from mlrun.core.threads import limit_threads, map_row_blocks


def counts(user_api):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == user_api}


@pytest.fixture(autouse=True)
def _two_threads_at_first():
    with threadpool_limits(2):
        yield


def test_nested_blocks_restore_the_limits_even_after_an_error():
    with limit_threads(3):
        with pytest.raises(ZeroDivisionError), limit_threads(1):
            assert counts("openmp") == {1}
            raise ZeroDivisionError
        assert counts("openmp") == {3}
        assert counts("blas") == {1}
    assert counts("openmp") == counts("blas") == {2}


def test_blas_stays_limited_until_the_last_of_overlapping_blocks_ends():
    entered = threading.Event()
    may_leave = threading.Event()

    def hold():
        with limit_threads(1):
            entered.set()
            may_leave.wait()

    other = threading.Thread(target=hold, daemon=True)
    with limit_threads(1):
        other.start()
        entered.wait()
    while_the_other_runs = counts("blas")
    may_leave.set()
    other.join()
    assert while_the_other_runs == {1}
    assert counts("blas") == {2}


def test_a_worker_thread_limits_blas_although_the_caller_has_set_its_own_limit():
    def limited_counts():
        with limit_threads(1):
            return counts("blas")

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited_counts).result() == {1}
    assert counts("blas") == {2}


@pytest.mark.parametrize("rows", [0, 1, 700, 2501])
@pytest.mark.parametrize("threads", [1, 3])
def test_row_blocks_are_bounded_and_joined_in_order(rows, threads):
    values = np.arange(2 * rows).reshape(rows, 2)

    def sums(block):
        assert len(block) <= 600
        return block.sum(axis=1)

    np.testing.assert_array_equal(map_row_blocks(sums, values, 600, threads), values.sum(axis=1))
