"""A one-hidden-layer network on every edge, without an E × width buffer."""

from functools import partial

import jax
import jax.numpy as jnp

from dcgc_jax.graph.chunks import map_chunks, sum_chunks
from dcgc_jax.graph.kernel import add_rows, sum_columns, take
from dcgc_jax.graph.shards import edge_numbers, like
from dcgc_jax.kernels.noise import dropout


def _hidden(
    a: jax.Array,
    b: jax.Array,
    edges: tuple[jax.Array, ...],
    seed: jax.Array | None,
    rate: float,
    slope: bool = False,
) -> jax.Array:
    """The hidden layer on the edges (index, sender, receiver), or its slope."""
    index, senders, receivers = edges
    x = take(a, senders) + take(b, receivers)
    positions = index[:, None] * a.shape[1] + jnp.arange(a.shape[1], dtype=jnp.uint32)
    return dropout(jnp.where(x > 0, jnp.ones_like(x) if slope else x, 0), rate, seed, positions)


def pair_scores(
    a: jax.Array,
    b: jax.Array,
    readout: jax.Array,
    senders: jax.Array,
    receivers: jax.Array,
    seed: jax.Array | None,
    rate: float,
) -> jax.Array:
    """[E]: ⟨readout, dropout(relu(a[sender] + b[receiver]))⟩, for `a` and `b` of shape [N, H]."""
    edges = edge_numbers(senders), senders, receivers
    return _scores(*like((a, b, readout), senders), edges, seed, rate)


@partial(jax.custom_vjp, nondiff_argnums=(5,))
def _scores(
    a: jax.Array,
    b: jax.Array,
    readout: jax.Array,
    edges: tuple[jax.Array, ...],
    seed: jax.Array | None,
    rate: float,
) -> jax.Array:
    def chunk(*edges: jax.Array) -> jax.Array:
        hidden = _hidden(a, b, edges, seed, rate)
        if seed is None or rate == 0:
            return sum_columns(hidden * readout)
        return jnp.dot(hidden, readout, precision="highest")  # a row's hashes then vectorise

    return map_chunks(chunk, *edges, width=a.shape[1])


def _forward(*args: object) -> tuple[jax.Array, tuple]:
    return _scores(*args), args[:-1]


def _backward(rate: float, saved: tuple, g: jax.Array) -> tuple:
    a, b, readout, edges, seed = saved

    def add(sums: tuple[jax.Array, jax.Array], g: jax.Array, *edges: jax.Array) -> tuple:
        flow = g[:, None] * _hidden(a, b, edges, seed, rate, slope=True)
        return add_rows(sums[0], edges[1], flow), add_rows(sums[1], edges[2], flow)

    zeros = jnp.zeros_like(a), jnp.zeros_like(b)
    into_a, into_b = sum_chunks(add, zeros, g, *edges, width=2 * a.shape[1])
    # relu(x) is its slope times x, so the same two sums give the readout's gradient.
    d_readout = (a * into_a + b * into_b).sum(0)
    return into_a * readout, into_b * readout, d_readout, None, None


_scores.defvjp(_forward, _backward)
