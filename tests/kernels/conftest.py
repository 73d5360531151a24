from functools import partial

import jax
import pytest

from dcgc_jax.kernels import chunks, native

# The other tests turn these off to compile faster.
OPTIMISED = {"xla_backend_optimization_level": 3}


@pytest.fixture(params=["native", "portable"])
def jit(request, monkeypatch):
    """`jax.jit` with XLA's optimisations on, for each back end. Chunks are small."""
    if request.param == "portable":
        monkeypatch.setattr(native, "load", lambda: False)
        monkeypatch.setitem(chunks._CHUNK_VALUES, jax.default_backend(), 330)
    elif not native.load():
        pytest.skip("the native kernels are not built, or are turned off")
    # A new function each time, as JAX would reuse the other back end's program.
    return lambda function: jax.jit(partial(function), compiler_options=OPTIMISED)
