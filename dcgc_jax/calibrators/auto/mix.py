"""Choosing how much of each view to use: a convex fit, averaged over priors by cross-validation."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve

from dcgc_jax.models.optimise import cross_entropy

# Gaussian priors on the weights: (precision of each weight, precision of the logits' weight,
# variance of a total that the predicting views share equally). The first is temperature scaling,
# the next three stay near it, and the rest stay near an even vote of the predicting views.
PRIORS = (
    (1e6, 0.01, 0),
    (600, 0.1, 0),
    (90, 0.1, 0),
    (15, 0.1, 0),
    (600, 600, 10),
    (90, 90, 10),
    (15, 15, 10),
    (3, 3, 10),
    (0.5, 0.5, 10),
)
_MAX_CLASS_COLUMNS = 64  # with more classes, a bias for each costs more than it gives
_SHARPNESS = 0.5  # a prior's share is proportional to exp(−this · summed held-out NLL)
_STEP_SIZES = (0.0, 1.0, 0.5, 0.2, 0.05, 0.01)


class Mix(NamedTuple):
    weights: jax.Array  # [D]
    gain: jax.Array  # the held-out NLL of temperature scaling less that of the mix, per row


def precisions(predicts: np.ndarray) -> np.ndarray:
    """[P, D, D] for columns of which the first is the logits and the `predicts` ones vote."""
    vote = np.outer(predicts, predicts) / predicts.sum() ** 2
    variances = [
        np.diag(1 / np.array([first] + [each] * (len(predicts) - 1))) + shared * vote
        for each, first, shared in PRIORS
    ]
    return np.linalg.inv(variances).astype(np.float32)


def biases_and_priors(
    predicts: list[bool], present: jax.Array | np.ndarray
) -> tuple[list[jax.Array | np.ndarray], np.ndarray]:
    """The [K] bias columns that follow the views, and the `precisions` of views and biases.

    The biases are zero unless every class is `present` in the fitting rows: the fit must not learn
    that a class which they lack never occurs.
    """
    few = len(present) <= _MAX_CLASS_COLUMNS
    biases = list(np.eye(len(present), dtype=np.float32) * present.all()) if few else []
    return biases, precisions(np.array(predicts + [False] * len(biases), float))


def newton(
    design: jax.Array, offset: jax.Array, labels: jax.Array, precision: jax.Array, start: jax.Array
) -> jax.Array:
    """The θ that minimises Σ CE(design θ + offset, labels) + ½ θᵀ precision θ.

    `design` is [n, K, D] and `offset` is [n, K]. Rows labelled −1 are skipped.
    """
    design = jnp.where(labels[:, None, None] >= 0, design, 0)
    flat = design.reshape(-1, design.shape[-1])
    hit = jax.nn.one_hot(labels, design.shape[1], dtype=design.dtype)
    sizes = jnp.array(_STEP_SIZES, design.dtype)[:, None]

    def step(carry: tuple) -> tuple:
        count, theta, _ = carry
        probs = jax.nn.softmax(design @ theta + offset)
        gradient = (probs - hit).reshape(-1) @ flat + precision @ theta
        deviation = design - (probs[..., None] * design).sum(1, keepdims=True)
        root = (jnp.sqrt(probs)[..., None] * deviation).reshape(flat.shape)
        factor = jnp.linalg.cholesky(root.T @ root + precision)
        direction = jnp.nan_to_num(cho_solve((factor, True), gradient))
        trials = theta - sizes * direction
        errors = cross_entropy(jnp.einsum("td,nkd->tnk", trials, design) + offset, labels).sum(1)
        best = jnp.nanargmin(errors + (trials @ precision * trials).sum(1) / 2)
        # After a full step from a small Newton decrement, next to nothing is left to gain.
        return count + 1, trials[best], (best > 0) & (gradient @ direction > 0.05)

    return jax.lax.while_loop(lambda c: c[2] & (c[0] < 50), step, (0, start, True))[1]


def fit_mix(
    designs: jax.Array, offset: jax.Array, labels: jax.Array, held_out: jax.Array, priors: jax.Array
) -> Mix:
    """Fit under each prior in each round, and average the last round's fits.

    Args:
        designs: [R, n, K, D] the views as each round sees them.
        offset: [n, K] added to the mix.
        labels: [n]; −1 on rows to skip.
        held_out: [R, n] each round's held-out rows; the last round has none.
        priors: [P, D, D] precision matrices; the first stands for temperature scaling.
    """

    def one_round(starts: jax.Array, given: tuple) -> tuple[jax.Array, jax.Array]:
        design, held = given
        seen = jnp.where(held, -1, labels)
        thetas = jax.lax.map(lambda args: newton(design, offset, seen, *args), (priors, starts))
        return thetas, jnp.where(held[:, None], jnp.einsum("pd,nkd->pnk", thetas, design), 0)

    starts = jnp.zeros(priors.shape[:2], designs.dtype)
    thetas, parts = jax.lax.scan(one_round, starts, (designs, held_out))
    unseen = parts.sum(0) + offset
    errors = cross_entropy(unseen, labels).sum(1)
    shares = jax.nn.softmax(-_SHARPNESS * errors)
    mixed = cross_entropy(jnp.tensordot(shares, unseen, 1), labels).sum()
    return Mix(shares @ thetas, (errors[0] - mixed) / (labels >= 0).sum())
