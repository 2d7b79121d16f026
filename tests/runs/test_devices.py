from threadpoolctl import threadpool_info, threadpool_limits

from subgoal_sac.config import Config
from subgoal_sac.runs import devices


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_in_a_run_and_the_users_own_after_it():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with devices.restored():
            devices.prepare("cpu", Config())
            assert blas_threads() == {1}
        assert blas_threads() == before != {1}
