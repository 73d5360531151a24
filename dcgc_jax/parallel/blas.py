"""Keeping LAPACK on one thread while a compiled program runs.

On a CPU, JAX factorises matrices with SciPy's OpenBLAS, whose threads spin while they wait for one
another. When the cores are busy, that makes `auto`'s many small factorisations 20 times slower.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401 (loads the library, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Limit BLAS and LAPACK to one thread until the block ends. Wait for results inside it."""
    return _controller().limit(limits=1, user_api="blas")
