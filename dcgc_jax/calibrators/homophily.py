"""DCGC's homophilic edges: neighbours that predict alike weigh more. The state is (α, β)."""

import itertools

import jax
import jax.numpy as jnp

from dcgc_jax.calibrators.base import Problem, Weighter
from dcgc_jax.calibrators.temperature import tempered_nll
from dcgc_jax.graph import Graph, take
from dcgc_jax.graph.chunks import map_chunks
from dcgc_jax.graph.kernel import sum_columns


def edge_distance(graph: Graph, x: jax.Array) -> jax.Array:
    """[E]: ‖x_u − x_v‖₂, with gradient 0 where the two are equal."""

    def chunk(senders: jax.Array, receivers: jax.Array) -> jax.Array:
        return sum_columns((take(x, senders) - take(x, receivers)) ** 2)

    square = map_chunks(chunk, graph.senders, graph.receivers, width=x.shape[1])
    return jnp.where(square > 0, jnp.sqrt(jnp.where(square > 0, square, 1)), 0)


def _disagreement(graph: Graph, logits: jax.Array, beta: jax.Array | float) -> jax.Array:
    return edge_distance(graph, jax.nn.softmax(jax.nn.softmax(logits) / beta))


def homophily_weights(
    graph: Graph, logits: jax.Array, alpha: jax.Array | float, beta: jax.Array | float
) -> jax.Array:
    """[E]: 1 / (‖softmax(z_u / β) − softmax(z_v / β)‖₂ + α), with z = softmax(logits)."""
    return 1 / (_disagreement(graph, logits, beta) + alpha)


def _apply(state: jax.Array, problem: Problem) -> jax.Array:
    return homophily_weights(problem.graph, problem.logits, state[0], state[1])


def _fit(key: jax.Array, problem: Problem) -> jax.Array:
    """The grid point with the lowest validation NLL after exact temperature scaling."""
    protocol, val = problem.protocol, problem.val
    grid = jnp.array(list(itertools.product(protocol.alphas, protocol.betas)), jnp.float32)
    if len(grid) == 1:
        return grid[0]

    def scores(beta: jax.Array) -> jax.Array:
        distance = _disagreement(problem.graph, problem.logits, beta)

        def score(alpha: jax.Array) -> jax.Array:
            logits = problem.frozen(problem.multipliers * (1 / (distance + alpha)), val)
            return tempered_nll(logits, val.take(problem.labels), val.mask)

        return jax.lax.map(score, jnp.array(protocol.alphas, jnp.float32))

    return grid[jnp.nanargmin(jax.lax.map(scores, jnp.array(protocol.betas, jnp.float32)).T)]


HOMOPHILY = Weighter("homophily", _fit, _apply, random=False)
