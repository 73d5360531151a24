"""Split conformal prediction: from scores on held-out nodes to a set for every node."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.conformal.inputs import input_errors
from dcgc_jax.conformal.scores import conformal_scores
from dcgc_jax.errors import CalibrationWarning, InputError
from dcgc_jax.metrics.inputs import check_ids, check_mask
from dcgc_jax.validation.arrays import Array, ArrayLike, as_array, is_traced
from dcgc_jax.validation.settings import check_share


class ConformalSets(NamedTuple):
    """Prediction sets.

    Attributes:
        sets: booleans [N, K]; whether each class is in each node's set. A set may be empty.
        threshold: the highest score that is admitted.
    """

    sets: jax.Array
    threshold: jax.Array


class SetQuality(NamedTuple):
    """The share of sets that hold the label, and the mean number of classes in a set."""

    coverage: jax.Array
    size: jax.Array


def _ranks(n_max: int, alpha: float) -> np.ndarray:
    """ceil((n + 1)(1 − alpha)) for n = 0..n_max, unmoved by the rounding of alpha."""
    size = np.arange(1, n_max + 2)
    return np.maximum(size - np.floor(size * alpha * (1 + 1e-12)), 1).astype(np.int32)


@jax.jit
def _kth_smallest(scores: Array, mask: Array, ranks: Array) -> jax.Array:
    ordered = jnp.sort(jnp.where(mask & ~jnp.isnan(scores), scores, jnp.inf))
    return jnp.append(ordered, jnp.inf)[ranks[mask.sum()] - 1]


@jax.jit
def _at_label(table: Array, labels: Array) -> jax.Array:
    """table[i, labels[i]], or NaN where the label is out of range."""
    picked = jnp.take_along_axis(table, labels[:, None], axis=1)[:, 0]
    return jnp.where((labels >= 0) & (labels < table.shape[1]), picked, jnp.nan)


def conformal_threshold(
    scores: ArrayLike, *, alpha: float = 0.1, mask: ArrayLike | None = None
) -> jax.Array:
    """The k-th smallest of n scores, k = ceil((n + 1)(1 − alpha)); infinite if k > n.

    Args:
        scores: the score of each node's true label [N].
        alpha: the share of sets that may miss the label; static under ``jit``.
        mask: the n nodes that count: booleans [N] or concrete indices. Default: all.

    Warns:
        CalibrationWarning: if a concrete mask has too few nodes for a finite threshold.
    """
    with input_errors():
        alpha = check_share("alpha", alpha)
        scores = as_array("scores", scores)
        if scores.ndim != 1 or scores.size == 0:
            raise InputError(f"scores must be non-empty with shape [N], got {scores.shape}")
        mask = check_mask(mask, len(scores))
    if not is_traced(scores, mask) and (bad := np.isnan(scores) & np.asarray(mask)).any():
        raise InputError(f"scores[{bad.argmax()}] is NaN")
    ranks = _ranks(len(scores), alpha)
    if not is_traced(mask) and ranks[n := np.asarray(mask).sum()] > n:
        warnings.warn(
            f"{n} conformal nodes are too few for alpha={alpha}: every set holds all classes",
            CalibrationWarning,
            stacklevel=2,
        )
    return _kth_smallest(scores, mask, ranks)


def _unseen(mask: Array, fit_mask: Array) -> Array:
    if is_traced(mask, fit_mask):
        return mask & ~fit_mask
    if (seen := np.asarray(mask) & np.asarray(fit_mask)).any():
        raise InputError(
            f"mask shares {seen.sum()} nodes with fit_mask (the first is {seen.argmax()}), "
            "which voids the coverage guarantee; divide the validation nodes with split_mask"
        )
    return mask


def conformal_sets(
    key: jax.Array | None,
    probs: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike,
    *,
    fit_mask: ArrayLike | None,
    alpha: float = 0.1,
    method: str = "aps",
    **options: Any,
) -> ConformalSets:
    """A set of classes for every node, which holds its label with probability ≥ 1 − alpha.

    The guarantee is an average over test nodes that are exchangeable with the nodes of ``mask``.
    So neither the model nor the calibrator may have seen the labels in ``mask``.

    Args:
        key: a random key, or None for scores without randomisation.
        probs: class probabilities [N, K], or P(class 1) [N], read as two classes.
        labels: integer classes [N]; read only inside ``mask``.
        mask: the conformal nodes: booleans [N] or concrete indices.
        fit_mask: the nodes whose labels went into ``probs``, or None if there are none. An overlap
            with ``mask`` is refused; with traced masks, the shared nodes are left out.
        alpha: the share of sets that may miss the label; static under ``jit``.
        method: ``threshold``, ``aps``, ``raps`` or ``daps``.
        **options: ``graph`` and the other settings of :func:`conformal_scores`.

    Raises:
        InputError: for bad settings or shapes, and for bad values in concrete input.
    """
    if mask is None:
        raise InputError("mask must select the conformal nodes, got None")
    scores = conformal_scores(key, probs, method=method, **options)
    n_node, n_class = scores.shape
    with input_errors():
        mask = check_mask(mask, n_node)
        if fit_mask is not None:
            mask = _unseen(mask, check_mask(fit_mask, n_node, "fit_mask", allow_empty=True))
        labels = check_ids("labels", labels, n_class, mask)
    threshold = conformal_threshold(_at_label(scores, labels), alpha=alpha, mask=mask)
    return ConformalSets(scores <= threshold, threshold)


@jax.jit
def _quality(sets: Array, labels: Array, mask: Array) -> SetQuality:
    return SetQuality(
        jnp.mean(_at_label(sets, labels), where=mask), jnp.mean(sets.sum(axis=1), where=mask)
    )


def set_quality(sets: ArrayLike, labels: ArrayLike, *, mask: ArrayLike | None = None) -> SetQuality:
    """The coverage and mean size of prediction sets.

    Args:
        sets: booleans [N, K].
        labels: integer classes [N].
        mask: the nodes that count: booleans [N] or concrete indices. Default: all.
    """
    with input_errors():
        sets = as_array("sets", sets)
        if sets.ndim != 2 or sets.dtype != bool:
            raise InputError(f"sets must be booleans [N, K], got {sets.dtype} {sets.shape}")
        mask = check_mask(mask, len(sets))
        labels = check_ids("labels", labels, sets.shape[1], mask)
    return _quality(sets, labels, mask)
