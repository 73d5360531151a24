"""The portable kernels' loops over chunks of edges, so that no array of edges × width exists."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from dcgc_jax.kernels.shards import varying_like

_CHUNK_VALUES = {"cpu": 2**17}  # small enough to stay in cache
_ACCELERATOR_CHUNK_VALUES = 2**25
_MIN_CHUNKS = 4  # a shorter loop costs more to compile than it saves


def _plan(length: int, width: int) -> tuple[int, int]:
    """The number of chunks and their size. The last chunk overlaps the one before it."""
    budget = _CHUNK_VALUES.get(jax.default_backend(), _ACCELERATOR_CHUNK_VALUES)
    size = max(budget // max(width, 1), 1)
    return (1, length) if length < _MIN_CHUNKS * size else (-(-length // size), size)


def _cut(columns: Sequence[jax.Array], index: jax.Array, size: int) -> tuple[jax.Array, list]:
    """Where the chunk starts, and its part of each column."""
    start = jnp.minimum(index * size, len(columns[0]) - size)
    cut = partial(jax.lax.dynamic_slice_in_dim, allow_negative_indices=False)
    return start, [cut(x, start, size) for x in columns]


def map_chunks(function: Callable[..., jax.Array], *columns: jax.Array, width: int) -> jax.Array:
    """[E]: `function(*columns)`, for a function that handles `width` values in each step."""
    count, size = _plan(len(columns[0]), width)
    if count == 1:
        return function(*columns)

    @jax.checkpoint
    def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
        start, parts = _cut(columns, index, size)
        return function(*parts), start

    def step(index: jax.Array, out: jax.Array) -> jax.Array:
        values, start = chunk(index)
        return jax.lax.dynamic_update_slice_in_dim(
            out, values, start, axis=0, allow_negative_indices=False
        )

    out = jnp.zeros(len(columns[0]), jax.eval_shape(chunk, 0)[0].dtype)
    return jax.lax.fori_loop(0, count, step, varying_like(out, columns))


def sum_chunks(
    add: Callable[..., Any], zeros: Any, weights: jax.Array, *columns: jax.Array, width: int
) -> Any:
    """`add(zeros, weights, *columns)`, for a function to which an edge of weight 0 adds nothing."""
    count, size = _plan(len(weights), width)
    zeros = varying_like(zeros, weights)
    if count == 1:
        return add(zeros, weights, *columns)

    def step(index: jax.Array, sums: Any) -> Any:
        start, (own, *parts) = _cut((weights, *columns), index, size)
        return add(sums, jnp.where(jnp.arange(size) >= index * size - start, own, 0), *parts)

    return jax.lax.fori_loop(0, count, step, zeros)
