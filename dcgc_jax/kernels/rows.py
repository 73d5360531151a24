"""Reading, adding and summing rows of dense arrays, in the forms that XLA compiles best."""

from functools import reduce

import jax
import jax.numpy as jnp

_LANES = 8
# Summing slices, unlike a reduction, fuses with the gathers before it. Past this width it loses.
_MAX_UNROLL = 32


def take(x: jax.Array, index: jax.Array | None) -> jax.Array:
    """`x[index]` for indices known to be in range; `None` takes every row."""
    if index is None:
        return x
    if x.shape[0] == 0:
        return jnp.zeros(index.shape + x.shape[1:], x.dtype)
    return jnp.asarray(x).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_rows(sums: jax.Array, rows: jax.Array, terms: jax.Array) -> jax.Array:
    """`sums` with `terms` added to the given rows, which are known to be in range."""
    return sums.at[rows].add(terms, mode="promise_in_bounds", wrap_negative_indices=False)


def sum_columns(x: jax.Array) -> jax.Array:
    """`x.sum(-1)` for a chunk of per-edge values."""
    if not 0 < x.shape[-1] <= _MAX_UNROLL:
        return jnp.dot(x, jnp.ones(x.shape[-1], x.dtype), precision="highest")
    return reduce(jnp.add, jnp.unstack(x, axis=-1))


def widen(x: jax.Array) -> jax.Array:
    """Add zero columns up to a whole number of vector registers."""
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % _LANES)])
