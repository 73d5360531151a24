"""Loops with one step per edge or block, which XLA compiles into a single CPU kernel.

XLA usually launches a kernel for each operation in a loop's body. A body that touches under 1 KiB
and holds no scatter becomes one native loop instead, which keeps a row in registers and needs no
buffer of gathered rows. A larger body is still correct but some sixty times slower, so callers
bound their width, and the tests read the compiled program. These loops are for the CPU alone.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def kernel_loop(count: int, body: Callable[[jax.Array, Any], Any], start: Any) -> Any:
    """`jax.lax.fori_loop(0, count, body, start)`, with an unsigned counter."""
    first: tuple[Any, Any] = np.uint32(0), start
    return jax.lax.while_loop(lambda c: c[0] < count, lambda c: (c[0] + 1, body(*c)), first)[1]


def _place(x: jax.Array, index: tuple) -> list:
    """Unsigned, so that XLA's bounds check takes half the instructions."""
    own = [np.uint32(i) if isinstance(i, int) else i.astype(jnp.uint32) for i in index]
    return own + [np.uint32(0)] * (x.ndim - len(own))


def read(x: jax.Array, *index: jax.Array | int) -> jax.Array:
    """`x[index]` for scalars known to be in range."""
    shape = x.shape[len(index) :]
    return jax.lax.dynamic_slice(x, _place(x, index), (1,) * len(index) + shape).reshape(shape)


def write(x: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    """`x.at[index].set(value)` for a scalar known to be in range."""
    return jax.lax.dynamic_update_slice(x, value[None], _place(x, (index,)))
