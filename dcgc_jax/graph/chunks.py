"""Loops over chunks of edges, so that no array of edges × width ever exists."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from dcgc_jax.graph.shards import like

_CHUNK_VALUES = {"cpu": 2**17}  # small enough to stay in cache
_ACCELERATOR_CHUNK_VALUES = 2**25
_MIN_CHUNKS = 4  # a shorter loop costs more to compile than it saves


def _plan(columns: Sequence[jax.Array], width: int) -> tuple[int, int]:
    """The number of chunks, and their size in steps of the shortest column.

    A column may have a value per block of edges, and is cut where the others are. The last chunk
    overlaps the one before it.
    """
    length = min(map(len, columns))
    budget = _CHUNK_VALUES.get(jax.default_backend(), _ACCELERATOR_CHUNK_VALUES)
    size = max(budget // max(width, 1), 1)
    return (1, length) if length < _MIN_CHUNKS * size else (-(-length // size), size)


def _cut(columns: Sequence[jax.Array], index: jax.Array, size: int) -> tuple[jax.Array, list]:
    """Where the chunk starts in the first column, and its part of each."""
    length = min(map(len, columns))
    start, rates = jnp.minimum(index * size, length - size), [len(x) // length for x in columns]
    cut = partial(jax.lax.dynamic_slice_in_dim, allow_negative_indices=False)
    parts = [cut(x, start * k, size * k) for x, k in zip(columns, rates, strict=True)]
    return start * rates[0], parts


def map_chunks(function: Callable[..., jax.Array], *columns: jax.Array, width: int) -> jax.Array:
    """[E]: `function(*columns)`, for a function that handles `width` values in each step."""
    count, size = _plan(columns, width)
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
    return jax.lax.fori_loop(0, count, step, like(out, columns[0]))


def sum_chunks(
    add: Callable[..., Any], zeros: Any, weights: jax.Array, *columns: jax.Array, width: int
) -> Any:
    """`add(zeros, weights, *columns)`, for a function to which an edge of weight 0 adds nothing."""
    count, size = _plan((weights, *columns), width)
    zeros = like(zeros, weights)
    if count == 1:
        return add(zeros, weights, *columns)

    def step(index: jax.Array, sums: Any) -> Any:
        start, (own, *parts) = _cut((weights, *columns), index, size)
        new = jnp.arange(len(own)) >= index * len(own) - start
        return add(sums, jnp.where(new, own, 0), *parts)

    return jax.lax.fori_loop(0, count, step, zeros)
