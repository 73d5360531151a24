"""Logits and probabilities."""

from typing import Any

import numpy as np
import scipy.sparse
import scipy.special

from dcgc_jax.errors import InputError, warn
from dcgc_jax.validation.arrays import as_finite, as_numbers, to_host

_ZERO = 1e-8  # what a probability of exactly 0 counts as, at most


def check_logits(name: str, logits: Any, n_node: int, mask: np.ndarray | None = None) -> np.ndarray:
    """Finite float32 [N, K] logits. With a `mask`, the other rows are set to zero unread."""
    array = as_numbers(name, logits)
    if array.ndim != 2 or len(array) != n_node or array.shape[1] < 2:
        raise InputError(
            f"{name} must have shape ({n_node}, K), one column for each of K ≥ 2 classes, "
            f"got {array.shape}"
        )
    return as_finite(name, array if mask is None else np.where(mask[:, None], array, 0))


def improper_rows(scores: np.ndarray) -> np.ndarray:
    """[N]: the rows that are not probabilities, even allowing for rounding to two decimals."""
    slack = min(0.005 * scores.shape[1] + 1e-6, 0.1)
    return (scores < 0).any(1) | (np.abs(scores.sum(1, dtype=np.float64) - 1) > slack)


def log_probabilities(probs: np.ndarray) -> np.ndarray:
    """Logits for [N, K] `probs`. A zero counts as 1e-8, or as its row's least entry above 0."""
    least = np.where(probs > 0, probs, np.inf).min(1, keepdims=True)
    return np.log(np.where(probs > 0, probs, np.minimum(least, _ZERO))).astype(np.float32)


def as_logits(scores: Any, n_node: int, probabilities: bool) -> np.ndarray:
    """Finite float32 [N, K] logits from the `logits` argument."""
    scores = to_host(scores)
    checked = check_logits("logits", scores, n_node)
    if not probabilities:
        warn_if_probabilities("logits", checked, "say so: probabilities=True or --probabilities")
        return checked
    if (improper := improper_rows(checked)).any():
        at = int(improper.argmax())
        raise InputError(
            f"probabilities=True, but logits[{at}] has the sum {checked[at].sum():g} and the "
            f"minimum {checked[at].min():g}; probabilities are not negative and sum to 1"
        )
    return log_probabilities(np.asarray(scores, np.float64))


def warn_if_probabilities(name: str, scores: np.ndarray, remedy: str) -> None:
    """Warn of probabilities that are about to be read as logits."""
    if not improper_rows(scores).any():
        warn(
            f"{name}: every row is non-negative and sums to 1, so these look like probabilities, "
            f"but they are read as logits; if they are probabilities, {remedy}"
        )


def check_same_model(logits: np.ndarray, own: np.ndarray, probabilities: bool) -> None:
    """Refuse `logits` that are not the model's `own`, up to rounding and a constant per row."""
    if logits.shape != own.shape:
        raise InputError(f"logits has shape {logits.shape}, but model(ones) has {own.shape}")
    normalise = scipy.special.softmax if probabilities else scipy.special.log_softmax
    given, own = normalise(logits, axis=1), normalise(own, axis=1)
    gaps = np.abs(given - own).max(1)
    if gaps.max() > 0.02 * max(1, np.abs(own).mean()):
        raise InputError(
            f"logits and model(ones) disagree, most at node {gaps.argmax()} (by {gaps.max():.3g}); "
            "multipliers of 1 must give the original model, in evaluation mode"
        )
