"""Checks of the scores, labels and masks that `calibrate` is given."""

from typing import Any, NamedTuple

import numpy as np
import scipy.special

from dcgc_jax.errors import InputError, warn
from dcgc_jax.interop.arrays import to_host
from dcgc_jax.validation.arrays import check_labels, check_logits, check_mask

_ZERO = 1e-8  # what a probability of exactly 0 counts as, at most


class Known(NamedTuple):
    """The labels that a calibrator may use."""

    labels: np.ndarray  # [N] −1 outside the two masks
    train_mask: np.ndarray  # [N]
    val_mask: np.ndarray  # [N]


def count_rows(values: Any) -> int | None:
    """The length of an array or a list; `None` for anything else."""
    try:
        return len(values)
    except TypeError:
        return None


def check_seed(seed: Any) -> int:
    """`seed` as a Python integer."""
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise InputError(f"seed must be an integer from 0 to 2**32 − 1, got {seed!r}")
    return int(seed)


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


def check_known(labels: Any, train_mask: Any, val_mask: Any, shape: tuple[int, ...]) -> Known:
    """Check the masks, and the labels under them, for logits of this `shape`."""
    n_node, n_class = shape
    val = check_mask("val_mask", to_host(val_mask), n_node)
    train = check_mask(
        "train_mask", [] if train_mask is None else to_host(train_mask), n_node, allow_empty=True
    )
    if (both := np.flatnonzero(train & val)).size:
        raise InputError(
            f"train_mask and val_mask overlap in {len(both)} nodes, first at node {both[0]}; "
            "calibrate on nodes that the model was not trained on"
        )
    labels, known = to_host(labels), train | val
    if isinstance(labels, list | tuple) or getattr(labels, "dtype", None) == np.dtype(object):
        entries = np.array(labels, object)
        if entries.shape == known.shape:  # the unread entries need not even be numbers
            labels = np.where(known, entries, -1).tolist()
    return Known(check_labels(labels, known, n_class), train, val)


def warn_if_degenerate(logits: np.ndarray, known: Known) -> None:
    """Warn if the validation nodes cannot show how often the model is wrong."""
    labels = known.labels[known.val_mask]
    if (labels == labels[0]).all():
        warn(
            f"all {len(labels)} validation nodes have the same class, so the fit says little about "
            "the other classes; calibrate on a random sample of nodes"
        )
    if (logits[known.val_mask].argmax(1) == labels).all():
        warn(
            f"the model makes no mistakes on the {len(labels)} validation nodes, so the fit drives "
            "confidence towards 100%; use more nodes, and none that the model was trained on"
        )
