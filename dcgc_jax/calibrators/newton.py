"""The one convex fit, behind Platt scaling and `auto`: weights on fixed columns, and biases."""

from typing import NamedTuple

import numpy as np

from dcgc_jax.problem.numerics import Array, namespace, solve_positive, while_loop
from dcgc_jax.problem.target import Target

_STEP_SIZES = np.array([0.0, 1.0, 0.5, 0.2, 0.05, 0.01], np.float32)
_MAX_STEPS = 50
# Where the probabilities are saturated, the Hessian is nearly 0 and all those steps overshoot.
_SHRINK, _LEAST_REACH = np.float32(0.002), 1e-9


class Linear(NamedTuple):
    """The logits θ · columns + b + offset. Its parameters are θ, then b, in one vector."""

    columns: Array  # [D, n, K]
    offset: Array  # [n, K] or [K]
    biased: Array | None  # [K] 1 where a class has a bias; `None` leaves b out of the parameters

    def change(self, params: Array) -> Array:
        """[..., n, K]: what [..., D + K] `params` add to the offset."""
        count = len(self.columns)
        out = namespace(params).tensordot(params[..., :count], self.columns, 1)
        return (
            out if self.biased is None else out + (self.biased * params[..., count:])[..., None, :]
        )


def newton(
    target: Target,
    model: Linear,
    labels: Array,
    precision: Array,
    start: Array,
    tolerance: float = 0.05,
) -> tuple[Array, Array]:
    """The p that minimises the summed loss plus ½ pᵀ precision p, and the Hessian near it.

    Unknown labels are skipped. It stops after a step whose Newton decrement is under `tolerance`.
    """
    xp, (columns, offset, biased) = namespace(model, labels, start), model
    known = target.entries(labels) >= 0
    hit = target.columns(target.one_hot(labels, columns.shape[-1]))

    def step(carry: tuple) -> tuple:
        count, params, _, reach = carry
        logits = model.change(params) + offset
        probs = target.probs(logits)
        errors = (probs - hit) * known
        gradient = columns.reshape(len(columns), -1) @ errors.ravel()
        hessian, across, among = target.curvature(probs, known, columns)
        if biased is not None:
            gradient, across = xp.concatenate([gradient, biased * errors.sum(0)]), across * biased
            hessian = xp.block([[hessian, across], [across.T, among * xp.outer(biased, biased)]])
        gradient, hessian = gradient + precision @ params, hessian + precision
        direction = xp.nan_to_num(solve_positive(hessian, gradient))
        sizes = reach * _STEP_SIZES
        trials = params - sizes[:, None] * direction
        losses = target.loss(logits - sizes[:, None, None] * model.change(direction), labels)
        # Each row's change is summed: a sum of the losses themselves would round it away.
        scores = (losses - losses[0]).sum(1) + (trials @ precision * trials).sum(1) / 2
        best = xp.nan_to_num(scores, nan=np.inf).argmin()
        reach = xp.where(best > 0, 1, _SHRINK * reach) * (gradient @ direction > tolerance)
        return count + 1, trials[best], hessian, reach

    carry = 0, xp.asarray(start), xp.asarray(precision), np.float32(1)
    return while_loop(lambda c: (c[3] > _LEAST_REACH) & (c[0] < _MAX_STEPS), step, carry)[1:3]
