"""The exact temperature."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.models.optimise import cross_entropy, masked_mean
from dcgc_jax.validation.labels import check_labels
from dcgc_jax.validation.masks import check_mask
from dcgc_jax.validation.scores import check_logits

MIN_TEMPERATURE, MAX_TEMPERATURE = 1e-4, 1e4


def fit_temperature(logits: Any, labels: Any, *, mask: Any = None) -> jax.Array:
    """The T that minimises the NLL of softmax(logits / T) (Guo et al., 2017).

    T lies in [1e-4, 1e4]. The NLL has no minimum if every prediction is right, or if the logits
    are no better than chance; T is then the lower or the upper bound. Works under `jit` and `vmap`.

    Args:
        logits: [N, K].
        labels: [N] class indices; not read where `mask` is False.
        mask: [N] booleans or a list of indices; all rows by default.
    """
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((logits, labels, mask))):
        logits, labels = jnp.asarray(logits), jnp.asarray(labels)
        mask = jnp.ones(len(labels), bool) if mask is None else jnp.asarray(mask)
        if mask.dtype != bool and mask.shape != labels.shape:
            mask = jnp.zeros(len(labels), bool).at[mask].set(True)
        return exact_temperature(logits, labels, mask.astype(bool))
    n_row = len(logits) if np.ndim(logits) else 0
    mask = np.ones(n_row, bool) if mask is None else check_mask("mask", mask, n_row)
    logits = check_logits("logits", logits, n_row, mask)
    return exact_temperature(logits, check_labels(labels, mask, logits.shape[1]), mask)


@jax.jit
def exact_temperature(logits: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
    """Newton's method on b = 1/T, in which the NLL is convex, kept inside a shrinking bracket."""
    logits = jax.lax.stop_gradient(logits.astype(jnp.result_type(logits, jnp.float32)))
    hit = labels[:, None] == jnp.arange(logits.shape[1])
    gaps = jnp.where(mask[:, None], logits - jnp.where(hit, logits, 0).sum(1, keepdims=True), 0)

    def derivatives(b: jax.Array) -> tuple[jax.Array, jax.Array]:
        probs = jax.nn.softmax(b * gaps)
        mean = (probs * gaps).sum(1, keepdims=True)
        return mean.sum(), (probs * (gaps - mean) ** 2).sum()

    def step(carry: tuple) -> tuple:
        count, b, _, low, high = carry
        slope, curvature = derivatives(b)
        low, high = jnp.where(slope > 0, low, b), jnp.where(slope > 0, b, high)
        newton = b - slope / curvature
        inside = (newton >= low) & (newton <= high)
        return count + 1, jnp.where(inside, newton, jnp.sqrt(low * high)), b, low, high

    def running(carry: tuple) -> jax.Array:
        count, b, previous, *_ = carry
        return (count < 100) & (jnp.abs(b - previous) > 1e-6 * b)

    low, one, high = jnp.array([1 / MAX_TEMPERATURE, 1, 1 / MIN_TEMPERATURE], gaps.dtype)
    faultless, useless = (gaps <= 0).all(), gaps.sum() >= 0
    start = jnp.where(faultless | useless, 100, 0), one, 0 * one, low, high
    b = jax.lax.while_loop(running, step, start)[1]
    return 1 / jnp.select([faultless & useless, faultless, useless], [one, high, low], b)


def tempered_nll(logits: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
    """The NLL that is left after exact temperature scaling."""
    scaled = logits / exact_temperature(logits, labels, mask)
    return masked_mean(cross_entropy(scaled, labels), mask)
