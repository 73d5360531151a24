"""Choosing how much of each view to use: a convex fit, averaged over priors by cross-validation."""

from typing import NamedTuple

import numpy as np

from dcgc_jax.calibrators.auto.design import Design
from dcgc_jax.calibrators.newton import Linear, newton
from dcgc_jax.problem.numerics import Array, each, namespace, scan, softmax, solve_positive
from dcgc_jax.problem.target import Target

# Gaussian priors on the weights: (precision of each weight, precision of the logits' weight,
# variance of a total that the predicting views share equally). The first is the plain scaler,
# the next three stay near it, and the rest stay near an even vote of the predicting views.
PRIORS = (
    (1e6, 0.01, 0),
    (600, 0.1, 0),
    (90, 0.1, 0),
    (15, 0.1, 0),
    (600, 600, 2),
    (90, 90, 2),
    (15, 15, 2),
    (3, 3, 2),
    (0.5, 0.5, 2),
)
_SHARPNESS = 0.3  # a prior's share is proportional to exp(−this · summed held-out NLL)
_FEW = 40  # with fewer labels, cross-validation can mislead, so the plain scaler keeps a share
_ODDS_REVERSED = 0.02  # before any label, that the predicting views together point the wrong way
_DEVIATIONS = np.linspace(-5, 5, 101, dtype=np.float32)


class Priors(NamedTuple):
    precisions: Array  # [P, D + n_bias, D + n_bias]
    votes: Array  # [D + n_bias] 1 for the views that predict


class Mix(NamedTuple):
    params: Array  # a weight for each view, then any biases
    gain: Array  # the held-out NLL of the plain scaler less that of the mix, per label
    far: Array | None  # `params` from a fit without the views that need a label near


def make_priors(predicts: np.ndarray, n_bias: int = 0, free_bias: bool = False) -> Priors:
    """For views of which the logits are first and `predicts` vote.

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
    return Priors(np.linalg.inv(variances).astype(np.float32), votes.astype(np.float32))


def _upright(params: Array, hessian: Array, votes: Array) -> Array:
    """The posterior mean, given that a trained model is seldom worse than chance.

    With two or three examples of a rare class, the best fit may turn the model's ranking over.
    Where the labels leave no doubt about the sign of the vote, this changes nothing.
    """
    xp, along = namespace(params), solve_positive(hessian, votes)
    spread = xp.sqrt(xp.maximum(votes @ along, 1e-12))
    reversed_ = votes @ params / spread + _DEVIATIONS < 0
    mass = softmax(np.float32(np.log(_ODDS_REVERSED)) * reversed_ - _DEVIATIONS**2 / 2)
    return params + xp.nan_to_num(along / spread * (mass @ _DEVIATIONS))


def fit_mix(target: Target, design: Design, priors: Priors) -> Mix:
    """Fit under each of the `priors` in each round, and average the last round's fits."""
    xp, (columns, offset, biased, labels, held_out, near) = namespace(design), design
    rounds = np.arange(len(columns))
    used = np.ones(columns.shape[:2], np.float32)
    if near is not None:  # the last round once more, without those views
        rounds, used = np.append(rounds, rounds[-1]), np.vstack([used, ~near])

    def one_round(starts: Array, given: tuple) -> tuple[Array, tuple]:
        model = Linear(xp.asarray(columns)[given[0]] * given[1][:, None, None], offset, biased)
        held = xp.asarray(held_out)[given[0]]
        seen = target.only(labels, ~held)

        def fit(own: tuple[Array, Array]) -> tuple[Array, Array]:
            mode, hessian = newton(target, model, seen, *own)
            return mode, _upright(mode, hessian, xp.asarray(priors.votes))

        modes, fits = each(fit, (priors.precisions, starts))
        return modes, (fits, xp.where(held[:, None], model.change(fits), 0))

    starts = xp.zeros(priors.precisions.shape[:2], np.float32)
    fits, parts = scan(one_round, starts, (xp.asarray(rounds), xp.asarray(used)))[1]
    unseen = parts.sum(0) + offset
    errors = target.loss(unseen, labels).sum(1)
    count = (labels >= 0).sum(dtype=np.float32)
    kept = xp.maximum(1 - count / _FEW, 0)
    shares = (1 - kept) * softmax(-_SHARPNESS * errors) + kept * (np.arange(len(errors)) == 0)
    mixed = target.loss(xp.tensordot(shares, unseen, 1), labels).sum()
    gain = (errors[0] - mixed) / count
    return Mix(shares @ fits[len(columns) - 1], gain, None if near is None else shares @ fits[-1])
