"""Choosing how much of each view to use: a convex fit, averaged over priors by cross-validation."""

from typing import NamedTuple

import numpy as np

from dcgc_jax.calibrators.auto.design import Design
from dcgc_jax.calibrators.newton import Linear, newton
from dcgc_jax.problem.numerics import Array, each, namespace, scan, softmax
from dcgc_jax.problem.target import Target

# Gaussian priors on the weights: (precision of each weight, precision of the logits' weight,
# variance of a total that the predicting views share equally). The first is the plain scaler,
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
_SHARPNESS = 0.5  # a prior's share is proportional to exp(−this · summed held-out NLL)


class Mix(NamedTuple):
    params: Array  # a weight for each view, then any biases
    gain: Array  # the held-out NLL of the plain scaler less that of the mix, per label


def precisions(predicts: np.ndarray, n_bias: int = 0, free_bias: bool = False) -> np.ndarray:
    """[P, D + n_bias, D + n_bias] for views of which the logits are first and `predicts` vote.

    With `free_bias`, the biases may all move together.
    """
    votes, biases = np.pad(predicts, (0, n_bias)), np.pad(np.ones(n_bias), (len(predicts), 0))
    vote, together = np.outer(votes, votes) / votes.sum() ** 2, np.outer(biases, biases)
    variances = [
        np.diag(1 / np.array([first] + [each] * (len(votes) - 1)))
        + shared * vote
        + 10 * free_bias * together
        for each, first, shared in PRIORS
    ]
    return np.linalg.inv(variances).astype(np.float32)


def fit_mix(target: Target, design: Design, priors: Array) -> Mix:
    """Fit under each of the `priors` in each round, and average the last round's fits."""
    xp, (columns, offset, biased, labels, held_out) = namespace(design), design

    def one_round(starts: Array, given: tuple) -> tuple[Array, Array]:
        model, held = Linear(given[0], offset, biased), given[1]
        seen = target.only(labels, ~held)
        fits = each(lambda own: newton(target, model, seen, *own)[0], (priors, starts))
        return fits, xp.where(held[:, None], model.change(fits), 0)

    fits, parts = scan(one_round, xp.zeros(priors.shape[:2], np.float32), (columns, held_out))
    unseen = parts.sum(0) + offset
    errors = target.loss(unseen, labels).sum(1)
    shares = softmax(-_SHARPNESS * errors)
    mixed = target.loss(xp.tensordot(shares, unseen, 1), labels).sum()
    return Mix(shares @ fits, (errors[0] - mixed) / (labels >= 0).sum(dtype=np.float32))
