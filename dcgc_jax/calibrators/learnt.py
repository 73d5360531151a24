"""Fitting a Flax scaler under either protocol."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from dcgc_jax.calibrators.base import Calibrator, Problem, fold_of, starting_from
from dcgc_jax.calibrators.temperature import exact_temperature
from dcgc_jax.graph import Field, whole
from dcgc_jax.kernels.noise import derive, seed_of
from dcgc_jax.models.optimise import cross_entropy, l2, masked_mean, minimise

# Uniform in ±1/√fan_in, as PyTorch starts its linear layers.
fan_in_uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
# The lowest of some thousand noisy held-out scores is often a lucky, overfitted one. Each score is
# therefore charged this share of its distance from the in-sample score.
_OVERFITTING_CHARGE = 0.5


class ScalerNet(nn.Module):
    """`net(inputs, seed)` gives the calibrated logits of a field's targets; a seed means dropout.

    Attributes:
        neutral: Start as a plain temperature, the same for every node and class.
    """

    neutral: bool = False

    @staticmethod
    def prepare(problem: Problem) -> Problem:
        """The problem that `inputs` gets: a place for costly work that the logits do not affect."""
        return problem

    @staticmethod
    def inputs(problem: Problem, logits: jax.Array, field: Field) -> Any:
        """All that the net reads and no parameter affects, from the [N, K] `logits`."""
        return field.take(logits)

    def last_layer_init(self, usual: Callable = fan_in_uniform) -> Callable:
        return nn.initializers.zeros if self.neutral else usual


class ScalerState(NamedTuple):
    """Calibrated logits are exp(log_scale) times the net's output."""

    params: Any
    log_scale: jax.Array  # stays 0 unless the protocol has an exact temperature


def learnt_scaler(net_class: type[ScalerNet], *, random: bool = True) -> Calibrator:
    """The calibrator that fits `net_class`; `random` if its start or its dropout uses the key."""

    def apply(state: ScalerState, problem: Problem) -> jax.Array:
        inputs = net_class.inputs(net_class.prepare(problem), problem.logits, whole(problem.graph))
        return _output(net_class(), state, inputs)

    def on_validation(problem: Problem) -> tuple[ScalerNet, Any]:
        net = net_class(neutral=problem.protocol.exact_temperature)
        return net, net.inputs(net.prepare(problem), problem.logits, problem.val)

    def first_state(key: jax.Array, net: ScalerNet, inputs: Any) -> ScalerState:
        return ScalerState(net.init(key, inputs, None)["params"], jnp.zeros((), jnp.float32))

    @starting_from(lambda key, problem: first_state(key, *on_validation(problem)))
    def fit(key: jax.Array, problem: Problem, start: ScalerState | None = None) -> ScalerState:
        net, inputs = on_validation(problem)
        if start is None:
            start = first_state(key, net, inputs)
        if problem.protocol.folds:
            return _fit_cross_validated(net, start, inputs, problem, seed_of(key))
        return _fit_in_sample(net, start, inputs, problem, seed_of(key))

    return Calibrator(fit, apply, random=random, refit=fit)


def _output(net: ScalerNet, state: ScalerState, inputs: Any, seed: Any = None) -> jax.Array:
    logits: Any = net.apply({"params": state.params}, inputs, seed)
    return jnp.exp(state.log_scale) * logits


def _fit_cross_validated(
    net: ScalerNet, start: ScalerState, inputs: Any, problem: Problem, seed: jax.Array
) -> ScalerState:
    """Start at exact TS, decay towards it, and choose decay and epoch by cross-validation.

    One copy per decay and fold, and one per decay on all validation nodes, train side by side.
    Adam treats each parameter alone, so the copies do not interact. The result is the mean of one
    decay's copies, at the decay and epoch with the lowest held-out NLL plus a charge for
    overfitting. Decays act on the summed NLL, like a prior: the fewer nodes, the more they count.
    """
    protocol, val = problem.protocol, problem.val
    labels = val.take(problem.labels)
    temperature = exact_temperature(_output(net, start, inputs), labels, val.mask)
    start = start._replace(log_scale=start.log_scale - jnp.log(temperature).astype(jnp.float32))
    n_decay, n_copy = len(protocol.decays), protocol.folds + 1
    decays = np.repeat(protocol.decays, n_copy).astype(np.float32) / val.mask.sum()
    held_out = fold_of(val, protocol.folds) == np.tile(np.arange(n_copy), n_decay)[:, None]

    def errors(copies: ScalerState, noise: jax.Array | None) -> jax.Array:
        return cross_entropy(jax.vmap(lambda c: _output(net, c, inputs, noise))(copies), labels)

    def loss(copies: ScalerState, epoch: jax.Array) -> jax.Array:
        drift = jax.vmap(lambda params: l2(optax.tree.sub(params, start.params)))(copies.params)
        fitting = masked_mean(errors(copies, derive(seed, epoch)), val.mask & ~held_out)
        return (fitting + decays * drift).sum()

    def scores(copies: ScalerState) -> jax.Array:
        nll = jnp.where(val.mask, errors(copies, None), 0)
        unseen = jnp.where(held_out, nll, 0).reshape(n_decay, -1).sum(1)
        seen = nll[protocol.folds :: n_copy].sum(1)
        return jnp.nan_to_num(unseen + _OVERFITTING_CHARGE * (unseen - seen), nan=jnp.inf)

    best = minimise(
        loss,
        lambda copies, _: scores(copies).min(),
        jax.tree.map(lambda x: jnp.broadcast_to(x, (len(decays), *x.shape)), start),
        learning_rate=protocol.learning_rate,
        epochs=protocol.epochs,
        patience=protocol.patience,
    )
    chosen = scores(best.params).argmin() * n_copy + jnp.arange(n_copy)
    return jax.tree.map(lambda x: x[chosen].mean(0), best.params)


def _fit_in_sample(
    net: ScalerNet, start: ScalerState, inputs: Any, problem: Problem, seed: jax.Array
) -> ScalerState:
    """Fit and stop on the validation nodes. The steps, but not the score, may see model dropout."""
    protocol, val = problem.protocol, problem.val
    labels = val.take(problem.labels)
    noisy = _noisy_inputs(net, problem) if protocol.model_dropout and problem.model else None

    def error(params: Any, epoch: jax.Array, training: bool = False) -> jax.Array:
        noise = derive(seed, epoch)
        seen = noisy(derive(noise, 100)) if noisy and training else inputs
        logits = _output(net, start._replace(params=params), seen, noise if training else None)
        return masked_mean(cross_entropy(logits, labels), val.mask)

    best = minimise(
        lambda params, epoch: error(params, epoch, True) + protocol.decays[0] * l2(params),
        error,
        start.params,
        learning_rate=protocol.learning_rate,
        epochs=protocol.epochs,
        patience=protocol.patience,
    )
    return start._replace(params=best.params)


def _noisy_inputs(net: ScalerNet, problem: Problem) -> Callable[[jax.Array], Any]:
    if net.inputs is ScalerNet.inputs:  # the validation nodes' own logits are enough
        return problem.frozen.with_dropout(problem.multipliers, problem.val)
    sample, prepared = problem.frozen.with_dropout(problem.multipliers), net.prepare(problem)
    return lambda seed: net.inputs(prepared, sample(seed), problem.val)
