"""Masks: which rows count."""

from typing import Any

import numpy as np

from dcgc_jax.errors import InputError
from dcgc_jax.validation.arrays import as_numbers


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
