"""Host-side checks of the logits, labels and masks that callers pass in."""

from typing import Any

import numpy as np

from dcgc_jax.errors import InputError
from dcgc_jax.graph.build import as_finite, as_numbers


def check_mask(name: str, mask: Any, n_node: int, *, allow_empty: bool = False) -> np.ndarray:
    """[N] booleans from booleans, from N zeros and ones, or from a list of node indices."""
    array = as_numbers(name, list(mask) if isinstance(mask, set | frozenset) else mask)
    if array.ndim != 1 or (array.dtype == bool and len(array) != n_node):
        raise InputError(
            f"{name} must be {n_node} booleans or a list of node indices, got shape {array.shape}"
        )
    flags = len(array) > 2 and np.isin(array, (0, 1)).all()
    if flags and len(array) != n_node:
        raise InputError(f"{name} holds {len(array)} zeros and ones, but there are {n_node} nodes")
    if array.dtype == bool or flags:
        out = array.astype(bool)
    else:
        bad = ~((array >= 0) & (array < n_node) & (array == np.floor(array)))
        if bad.any():
            at = int(bad.argmax())
            raise InputError(
                f"{name}[{at}] is {array[at]}; nodes are the integers 0 to {n_node - 1}"
            )
        out = np.zeros(n_node, bool)
        out[array.astype(np.int64)] = True
    if not allow_empty and not out.any():
        raise InputError(f"{name} is empty: it selects no node")
    return out


def check_logits(name: str, logits: Any, n_node: int, mask: np.ndarray | None = None) -> np.ndarray:
    """Finite float32 [N, K] logits. With a `mask`, the other rows are set to zero unread."""
    array = as_numbers(name, logits)
    if array.ndim != 2 or len(array) != n_node or array.shape[1] < 2:
        raise InputError(
            f"{name} must have shape ({n_node}, K), one column for each of K ≥ 2 classes, "
            f"got {array.shape}"
        )
    return as_finite(name, array if mask is None else np.where(mask[:, None], array, 0))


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
