import threading
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from dcgc_jax.parallel.blas import _controller, one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in _controller().select(user_api="blas").info()}


def test_the_last_of_two_overlapping_threads_lifts_the_limit():
    entered, first_left = threading.Event(), threading.Event()

    def second():
        with one_blas_thread():
            entered.set()
            assert first_left.wait(60)
            return blas_threads()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        with one_blas_thread():
            inside = pool.submit(second)
            assert entered.wait(60)
        first_left.set()
        assert inside.result() == {1}
        assert blas_threads() == {2}
