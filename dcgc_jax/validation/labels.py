"""Labels, and which of them a fit may use."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from dcgc_jax.errors import InputError, warn
from dcgc_jax.validation.arrays import as_numbers, to_host
from dcgc_jax.validation.masks import check_mask


def check_labels(labels: Any, mask: np.ndarray, n_class: int) -> np.ndarray:
    """[N] int32 labels that are valid under `mask` and −1, unread, elsewhere."""
    array = as_numbers("labels", labels)
    if array.shape == (len(mask), 1):
        array = array[:, 0]
    if array.shape != mask.shape:
        raise InputError(f"labels must have shape {mask.shape}, got {array.shape}")
    if not mask.any():
        raise InputError("labels: there is no node to fit on")
    known = array[mask].astype(np.float64)
    bad = ~((known >= 0) & (known < n_class) & (known == np.floor(known)))
    if bad.any():
        at = int(np.flatnonzero(mask)[bad.argmax()])
        raise InputError(
            f"labels[{at}] is {array[at]}, but a masked node needs a class from 0 to {n_class - 1}"
        )
    out = np.full(len(mask), -1, np.int32)
    out[mask] = known
    return out


class Known(NamedTuple):
    """The labels that a calibrator may use."""

    labels: np.ndarray  # [N] −1 outside the two masks
    train_mask: np.ndarray  # [N]
    val_mask: np.ndarray  # [N]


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
    elif _at_chance(softmax(logits[known.val_mask].astype(np.float64), axis=1), labels):
        warn(
            f"the model is at chance on the {len(labels)} validation labels: shuffled ones would "
            "fit as well; check that the labels and the logits belong to the same nodes and classes"
        )


def _at_chance(probs: np.ndarray, labels: np.ndarray) -> bool:
    """Whether one shuffle of the labels in a hundred would get as much probability as they do.

    The mean and the variance over all shuffles are exact (Hoeffding, 1951), so none is drawn.
    """
    n, counts = len(labels), np.bincount(labels, minlength=probs.shape[1])
    if n < 30 or n - counts.max() < 10:  # Too few to tell a good model from chance.
        return False
    centred = probs - probs.mean(axis=0)
    centred -= (centred @ counts / n)[:, None]
    spread = np.sqrt((centred**2 @ counts).sum() / (n - 1))
    return bool(centred[np.arange(n), labels].sum() <= 2.33 * spread)
