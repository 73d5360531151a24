"""DCGC's decisive edges, fitted batch by batch through a frozen benchmark model."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dcgc_jax.benchmark.batches import Batch
from dcgc_jax.benchmark.calibration.part import Part
from dcgc_jax.benchmark.calibration.problem import Problem
from dcgc_jax.benchmark.calibration.temperature import tempered_nll
from dcgc_jax.benchmark.models import Network
from dcgc_jax.calibrators.decisive import EdgeMLP, Moments
from dcgc_jax.calibrators.protocols import FAIR
from dcgc_jax.models.optimise import cross_entropy, l2, masked_mean

_MLP = EdgeMLP(FAIR.edge_dropout, neutral=True)
_ADAM = optax.adam(FAIR.learning_rate)
_MIN_STEPS, _MAX_STEPS, _MAX_BATCHES = 16, 256, 32
_SHARE = 0.1  # of the model's own training steps


class _Inputs(NamedTuple):
    batch: Batch
    node_logits: np.ndarray
    real: np.ndarray  # [E] False on padding and on added self-loops, which keep the weight 1


def _per_batch(values: np.ndarray, rows: np.ndarray, sizes: list[int], fill: int) -> list:
    """`values` back in the padded `rows` that a predictor took them from."""
    padded = np.full((sum(sizes), *values.shape[1:]), fill, values.dtype)
    padded[rows] = values
    return np.split(padded, np.cumsum(sizes)[:-1])


def _inputs(part: Part) -> list[_Inputs]:
    predict = part.predict
    sizes = [len(batch.graph) for batch in predict.batches]
    logits = _per_batch(part.node_logits, predict.node_rows, sizes, 0)
    real = [ids < predict.n_edge for ids in predict.edge_ids]
    return list(map(_Inputs, predict.batches, logits, real))


def _moments(part: Part) -> Moments:
    ends = part.graphs.senders, part.graphs.receivers
    pairs = np.concatenate([part.node_logits[own] for own in ends], axis=1, dtype=np.float64)
    mean = pairs.sum(0) / max(len(pairs), 1)
    pairs -= mean
    covariance = pairs.T @ pairs / max(len(pairs), 1)
    return Moments(*(jax.device_put(x.astype(np.float32)) for x in (mean, covariance)))


@jax.jit
def _start(seed: np.uint32, moments: Moments) -> tuple[Any, Any]:
    loop: Any = SimpleNamespace(senders=jnp.zeros(1, int), receivers=jnp.zeros(1, int))
    logits = jnp.zeros((1, len(moments.mean) // 2), jnp.float32)
    params = _MLP.init(jax.random.key(seed), loop, logits, moments)
    params = optax.tree.cast(params, jnp.float32)
    return params, _ADAM.init(params)


@jax.jit
def _weights(params: Any, moments: Moments, given: _Inputs) -> jax.Array:
    weights: Any = _MLP.apply(params, given.batch, given.node_logits, moments)
    return jnp.where(given.real, weights, 1)


@partial(jax.jit, static_argnums=0)
def _step(
    network: Network, fixed: tuple, state: tuple[Any, Any], given: _Inputs, labels: jax.Array
) -> tuple[Any, Any]:
    (variables, shift, moments), (params, optimiser) = fixed, state

    def loss(params: Any) -> jax.Array:
        batch = given.batch.replace(weights=_weights(params, moments, given))  # type: ignore[attr-defined]
        found: Any = network.apply(variables, batch)
        errors = cross_entropy(found.outputs - shift, labels)
        return masked_mean(errors, labels >= 0) + FAIR.edge_decay * l2(params)

    updates, optimiser = _ADAM.update(jax.grad(loss)(params), optimiser)
    return optax.apply_updates(params, updates), optimiser


def _apply(params: Any, moments: Moments, part: Part) -> np.ndarray:
    weights = np.ones(part.predict.n_edge, np.float32)
    for given, ids in zip(_inputs(part), part.predict.edge_ids, strict=True):
        weights[ids[given.real]] = np.asarray(_weights(params, moments, given))[given.real]
    return weights


def fit_decisive(problem: Problem) -> Callable[[Part], np.ndarray]:
    """A function from graphs to their [E] edge weights, relu(MLP(h_u, h_v)).

    The MLP starts at weight 1 and is fitted on training graphs. Of the start, steps 4, 8, 16, … and
    the last, it keeps the one with the lowest validation NLL after temperature scaling.
    """
    n_step = int(np.clip(_SHARE * problem.training_steps, _MIN_STEPS, _MAX_STEPS))
    chosen = problem.training_sample(min(n_step, _MAX_BATCHES) * problem.batch_size)
    train = problem.part(chosen)
    sizes = [
        len({"node": b.graph, "edge": b.weights, "graph": b.n_node}[problem.task.level])
        for b in train.predict.batches
    ]
    labels = _per_batch(problem.labels(chosen), train.predict.output_rows, sizes, -1)
    batches = cycle(zip(_inputs(train), labels, strict=True))

    moments, val = _moments(train), problem.val
    fixed = problem.trained.variables, problem.shift, moments
    state = _start(np.uint32(problem.trained.run.seed), moments)
    best, lowest = state[0], tempered_nll(val.logits, problem.val_labels)
    for count in range(1, n_step + 1):
        state = _step(problem.network, fixed, state, *next(batches))
        if count == n_step or (count >= 4 and count.bit_count() == 1):
            logits = val.under(_apply(state[0], moments, val)).logits
            if (score := tempered_nll(logits, problem.val_labels)) < lowest:
                best, lowest = state[0], score
    return partial(_apply, best, moments)
