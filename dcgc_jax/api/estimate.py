"""Estimating the calibrated error without test labels, by cross-validation."""

from dataclasses import dataclass, field, replace

import jax
import numpy as np
from scipy.special import softmax

from dcgc_jax.api import programs
from dcgc_jax.calibrators import Calibrator, Problem
from dcgc_jax.errors import InputError
from dcgc_jax.metrics import accuracy, brier, ece, ece_noise_floor, nll
from dcgc_jax.problem.numerics import namespace


@dataclass(frozen=True, eq=False)
class Estimate:
    """Scores on the validation nodes, each predicted by a fit that never saw its label.

    Attributes:
        before: `ece`, `ece_floor`, `nll`, `brier` and `accuracy` of the uncalibrated model.
        after: The same for the held-out calibrated predictions.
        note: A sentence that says how the numbers came about.
        probs: [V, K] those predictions, for the V validation nodes in node order.
    """

    before: dict[str, float]
    after: dict[str, float]
    note: str
    probs: np.ndarray = field(repr=False)


@jax.jit
def _scores(probs: jax.Array, labels: jax.Array) -> dict[str, jax.Array]:
    scores = {metric.__name__: metric(probs, labels) for metric in (ece, nll, brier, accuracy)}
    return scores | {"ece_floor": ece_noise_floor(probs)}


def scores(probs: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The metrics of a report, over all rows."""
    return {name: float(value) for name, value in _scores(probs, labels).items()}


def without(problem: Problem, nodes: np.ndarray) -> Problem:
    """`problem` as if these validation nodes had no label. Every shape stays the same."""
    labels, val_mask = np.array(problem.labels), np.array(problem.val_mask)
    labels[nodes], val_mask[nodes] = -1, False
    rows = np.asarray(problem.val.mask) & np.asarray(problem.val.take(val_mask))
    labels, val_mask, rows = map(namespace(problem.labels).asarray, (labels, val_mask, rows))
    return replace(problem, labels=labels, val_mask=val_mask, val=problem.val._replace(mask=rows))


def cross_validate(
    calibrator: Calibrator, problem: Problem, seed: int, keep: bool, n_fold: int
) -> Estimate:
    """Fit once per fold of the validation nodes, and score the pooled held-out predictions."""
    nodes = np.flatnonzero(problem.val_mask)
    if isinstance(n_fold, bool) or not isinstance(n_fold, int | np.integer) or n_fold < 2:
        raise InputError(f"n_fold must be an integer of at least 2, got {n_fold!r}")
    if len(nodes) < 2:
        raise InputError("cross-validation needs at least 2 validation nodes, got 1")
    n_fold = min(n_fold, len(nodes))
    fold = np.random.default_rng(seed).permutation(len(nodes)) % n_fold
    logits, labels = np.asarray(problem.logits)[nodes], np.asarray(problem.labels)[nodes]
    probs = np.empty_like(logits)
    for held in (fold == i for i in range(n_fold)):
        _, outputs = programs.fit(calibrator, seed, without(problem, nodes[held]), keep)
        probs[held] = outputs.probs[nodes[held]]
    note = f"Estimated by {n_fold}-fold cross-validation on the {len(nodes)} validation nodes."
    return Estimate(scores(softmax(logits, axis=1), labels), scores(probs, labels), note, probs)
