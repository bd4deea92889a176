"""`limit_threads` holds while any block is open, and leaves the process as it found it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sklearn.cluster  # noqa: F401  It loads both OpenMP and BLAS.
from threadpoolctl import threadpool_info, threadpool_limits

from mlrun.core.threads import limit_threads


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
