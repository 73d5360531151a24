"""The homophily module as a learnt function: w_uv = exp(Σ_j a_j s_j(u, v)). The state is a."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from dcgc_jax.calibrators.base import Problem, Weighter
from dcgc_jax.calibrators.homophily import edge_distance
from dcgc_jax.calibrators.temperature import exact_temperature
from dcgc_jax.graph import Graph, edge_mean, take
from dcgc_jax.models.optimise import cross_entropy, l2, minimise

EDGE_STATISTICS = ("constant", "disagreement", "sender confidence")
_MAX_EXPONENT = 3.0
_MAX_RANGES = 20.0  # times the median row's range
_PENALTY = 10.0  # on the summed cross-entropy


def standardise(x: jax.Array, mean: Callable[[jax.Array], jax.Array] = jnp.mean) -> jax.Array:
    """Mean 0 and standard deviation 1; zeros if `x` is as good as constant."""
    x -= mean(x)
    return x / jnp.maximum(jnp.sqrt(mean(x**2)), 1e-3)


def bounded(logits: jax.Array) -> jax.Array:
    """Raise logits that lie absurdly far below their row's top, as those of a masked class do."""
    top = logits.max(-1, keepdims=True)
    limit = _MAX_RANGES * jnp.median(top[..., 0] - logits.min(-1), axis=-1)[..., None, None]
    return jnp.where(limit > 0, jnp.maximum(logits, top - limit), logits)


def logit_spread(logits: jax.Array) -> jax.Array:
    """The standard deviation of the logits, once each row is centred."""
    return jnp.maximum(jnp.sqrt(bounded(logits).var(1).mean()), 1e-12)


def edge_statistics(graph: Graph, logits: jax.Array) -> jax.Array:
    """[3, E]: 1, and standardised ‖z_u − z_v‖ and max z_u, with z = softmax(2 h / std h)."""
    z = jax.nn.softmax(2 * logits / logit_spread(logits))
    varying = edge_distance(graph, z), take(z.max(1), graph.senders)
    standard = (standardise(x, partial(edge_mean, graph)) for x in varying)
    return jnp.stack([jnp.ones_like(varying[0]), *standard])


def learnt_weights(coefficients: jax.Array, statistics: jax.Array) -> jax.Array:
    """[E] weights, kept within a factor of e³ of 1."""
    return jnp.exp(jnp.clip(coefficients @ statistics, -_MAX_EXPONENT, _MAX_EXPONENT))


def _fit(key: jax.Array, problem: Problem) -> jax.Array:
    """Minimise the validation NLL that is left after exact temperature scaling."""
    val, statistics = problem.val, edge_statistics(problem.graph, problem.logits)
    labels = val.take(problem.labels)

    def loss(coefficients: jax.Array, _: jax.Array) -> jax.Array:
        logits = problem.frozen(problem.multipliers * learnt_weights(coefficients, statistics), val)
        errors = cross_entropy(logits / exact_temperature(logits, labels, val.mask), labels)
        return jnp.where(val.mask, errors, 0).sum() + _PENALTY * l2(coefficients)

    start = jnp.zeros(len(EDGE_STATISTICS), jnp.float32)
    return minimise(loss, loss, start, learning_rate=0.1, epochs=60, patience=15).params


def _apply(state: jax.Array, problem: Problem) -> jax.Array:
    return learnt_weights(state, edge_statistics(problem.graph, problem.logits))


LEARNT_HOMOPHILY = Weighter("learnt homophily", _fit, _apply, random=False)
