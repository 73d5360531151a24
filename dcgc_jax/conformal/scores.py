"""Nonconformity scores: how badly each class fits each node."""

import functools
import math
import numbers

import jax
import jax.numpy as jnp

from dcgc_jax.conformal.inputs import Edges, check_edges, input_errors
from dcgc_jax.errors import InputError
from dcgc_jax.metrics.inputs import check_probs
from dcgc_jax.validation.arrays import Array, ArrayLike
from dcgc_jax.validation.settings import check_count, check_key

METHODS = ("threshold", "aps", "raps", "daps")


def _diffuse(scores: jax.Array, senders: Array, receivers: Array, share: float) -> jax.Array:
    def gather(values: jax.Array) -> jax.Array:
        return jax.ops.segment_sum(values[senders], receivers, len(scores))

    degree = gather(jnp.ones(len(scores)))[:, None]
    total = jax.lax.map(gather, scores.T).T  # A class at a time needs no E × K buffer.
    mean = jnp.where(degree > 0, total / jnp.maximum(degree, 1), scores)
    return (1 - share) * scores + share * mean


@functools.partial(jax.jit, static_argnames="method")
def _scores(
    key: jax.Array | None,
    probs: Array,
    edges: tuple[Array, Array] | None,
    method: str,
    penalty: float,
    free_ranks: int,
    diffusion: float,
) -> jax.Array:
    table = jnp.stack([1 - probs, probs], axis=1) if probs.ndim == 1 else jnp.asarray(probs)
    if method == "threshold":
        return 1 - table
    order = jnp.argsort(-table, axis=1)
    ranked = jnp.take_along_axis(table, order, axis=1)
    scores = jnp.cumsum(ranked, axis=1)
    if key is not None:
        scores -= jax.random.uniform(key, (len(table), 1), table.dtype) * ranked
    if method == "raps":
        scores += penalty * jnp.maximum(jnp.arange(1, table.shape[1] + 1) - free_ranks, 0)[None, :]
    scores = jnp.put_along_axis(scores, order, scores, axis=1, inplace=False)
    return scores if edges is None else _diffuse(scores, *edges, diffusion)


def conformal_scores(
    key: jax.Array | None,
    probs: ArrayLike,
    *,
    method: str = "aps",
    graph: Edges | None = None,
    penalty: float = 0.01,
    free_ranks: int = 1,
    diffusion: float = 0.5,
) -> jax.Array:
    """The score of every class at every node; a set holds the classes with low scores.

    - ``threshold``: 1 − p_k (Sadinle et al. 2019).
    - ``aps``: the mass of the classes ranked above k, plus u · p_k, with one uniform u per node
      (Romano et al. 2020). Tied classes rank by index.
    - ``raps``: APS + penalty · max(rank_k − free_ranks, 0), with ranks from 1
      (Angelopoulos et al. 2021).
    - ``daps``: (1 − diffusion) · APS + diffusion · the mean APS of the senders of the node's
      incoming edges (Zargarbashi et al. 2023). A node with none keeps its own score.

    Args:
        key: a random key for u. None sets u = 1, which usually gives larger sets.
        probs: class probabilities [N, K], or P(class 1) [N], read as two classes.
        method: one of the four above; static under ``jit``, like the three numbers below.
        graph: for ``daps``; only its senders and receivers are read.
        penalty: for ``raps``, at least 0.
        free_ranks: for ``raps``, at least 1.
        diffusion: for ``daps``, from 0 to 1.

    Returns:
        Scores [N, K].

    Raises:
        InputError: for bad settings or shapes, and for bad values in concrete input.
    """
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, got {method!r}")
    if not isinstance(penalty, numbers.Real) or not 0 <= penalty < math.inf:
        raise InputError(f"penalty must be a finite number of at least 0, got {penalty!r}")
    if not isinstance(diffusion, numbers.Real) or not 0 <= diffusion <= 1:
        raise InputError(f"diffusion must be a number from 0 to 1, got {diffusion!r}")
    with input_errors():
        key = None if key is None else check_key(key)
        free_ranks = check_count("free_ranks", free_ranks)
        probs, _ = check_probs(probs, None)
        edges = check_edges(graph, len(probs)) if method == "daps" else None
    return _scores(key, probs, edges, method, penalty, free_ranks, diffusion)
