"""Checks of what callers pass to the metrics.

Shapes and types are always checked. Values are checked when they are concrete, and only in the
rows that the mask selects.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.validation.arrays import Array, ArrayLike, as_array, is_traced

# Up to here, loops over classes are unrolled: faster than a CPU reduction, but longer to compile.
MAX_UNROLLED_CLASSES = 72

# Wide enough for half precision and for probabilities that were printed with few decimals.
_ROW_SUM_TOLERANCE = 0.02
_ROUNDING = 1e-6
_COMPILED_CHECK_FROM = 2**20  # Smaller matrices do not repay a compilation.


class Inputs(NamedTuple):
    """Checked probabilities ([N, K] or [N]), integer labels ([N]) and a boolean mask ([N])."""

    probs: Array
    labels: Array
    mask: Array


def check_mask(
    mask: ArrayLike | None, n_rows: int, name: str = "mask", *, allow_empty: bool = False
) -> Array:
    """Booleans of shape [n_rows], from booleans, concrete row indices or None (all rows)."""
    if mask is None:
        return np.ones(n_rows, bool)
    mask = as_array(name, mask)
    if mask.dtype == bool:
        if mask.shape != (n_rows,):
            raise ValueError(f"{name} must have shape ({n_rows},), got {mask.shape}")
    elif is_traced(mask):
        raise ValueError(f"{name} must be boolean under jit or vmap, got dtype {mask.dtype}")
    elif mask.size:
        mask = _mask_from_indices(np.asarray(mask), n_rows, name)
    else:
        mask = np.zeros(n_rows, bool)
    if not (allow_empty or is_traced(mask) or np.asarray(mask).any()):
        raise ValueError(f"{name} is empty: it selects none of the {n_rows} rows")
    return mask


def _mask_from_indices(indices: np.ndarray, n_rows: int, name: str) -> np.ndarray:
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must be booleans or a list of row indices, "
            f"got dtype {indices.dtype} and shape {indices.shape}"
        )
    outside = (indices < 0) | (indices >= n_rows)
    if outside.any():
        raise ValueError(f"{name} holds index {indices[outside][0]}, outside 0..{n_rows - 1}")
    uses = np.bincount(indices.astype(np.intp), minlength=n_rows)
    if uses.max() > 1:
        raise ValueError(
            f"{name} repeats index {uses.argmax()}; if it holds 0/1 flags, convert it to bool"
        )
    return uses > 0


def check_ids(name: str, ids: ArrayLike, n_ids: int, mask: Array) -> Array:
    """One integer per row, in 0..n_ids − 1 wherever the mask is set."""
    ids = as_array(name, ids)
    if ids.shape != mask.shape:
        raise ValueError(
            f"{name} must have shape {mask.shape}, one integer per row of probs, got {ids.shape}"
        )
    if is_traced(ids):
        return ids.astype(np.int32)
    host = np.asarray(ids)
    valid = (host >= 0) & (host < n_ids)
    if host.dtype.kind not in "iub":
        valid &= host == np.floor(host)
    if valid.all():
        return ids if ids.dtype == np.int32 else host.astype(np.int32)
    if not is_traced(mask) and (bad := ~valid & np.asarray(mask)).any():
        row = bad.argmax()
        raise ValueError(
            f"{name}[{row}] is {host[row]}, not an integer in 0..{n_ids - 1}; "
            f"use mask to leave out rows with unknown {name}"
        )
    return np.where(valid, host, np.int32(-1)).astype(np.int32)


def check_probs(
    probs: ArrayLike, mask: ArrayLike | None, *, allow_empty: bool = False
) -> tuple[Array, Array]:
    """Probabilities in float32 or float64, and their boolean mask."""
    probs = as_array("probs", probs)
    if probs.ndim not in (1, 2) or probs.size == 0:
        raise ValueError(
            f"probs must be non-empty with shape [N, K] or [N], got {probs.shape}; "
            "use jax.vmap for a batch"
        )
    if probs.dtype not in (np.float32, np.float64):
        probs = probs.astype(np.float32)
    mask = check_mask(mask, len(probs), allow_empty=allow_empty)
    if is_traced(probs, mask):
        return probs, mask
    if probs.ndim == 2 and probs.dtype == np.float32 and probs.size >= _COMPILED_CHECK_FROM:
        with jax.core.eval_context():
            on_device = jax.device_put(probs)
            if _all_rows_valid(on_device, mask):
                return on_device, mask
    _check_probability_values(np.asarray(probs), np.asarray(mask))
    return probs, mask


@jax.jit
def _all_rows_valid(probs: Array, mask: Array) -> jax.Array:
    """The test of ``_check_probability_values`` on the device, without finding the culprit."""

    def marked(values: Array) -> jax.Array:
        return jnp.where((values >= 0) & (values <= 1 + _ROUNDING), values, jnp.inf)

    if probs.shape[1] <= MAX_UNROLLED_CLASSES:
        sums = sum(marked(probs[:, k]) for k in range(probs.shape[1]))
    else:
        sums = marked(probs).sum(axis=1)
    return jnp.all((jnp.abs(sums - 1) <= _ROW_SUM_TOLERANCE) | ~mask)


def _check_probability_values(probs: np.ndarray, mask: np.ndarray) -> None:
    rows = probs.reshape(len(probs), -1)
    if not (rows.min() >= 0 and rows.max() <= 1 + _ROUNDING):
        bad = ~((rows >= 0) & (rows <= 1 + _ROUNDING)) & mask[:, None]
        if bad.any():
            row, column = np.unravel_index(bad.argmax(), bad.shape)
            value = rows[row, column]
            hint = "" if np.isnan(value) else "; if these are logits, apply softmax or sigmoid"
            raise ValueError(f"probs holds {value} in row {row}, not a probability{hint}")
    if probs.ndim == 2:
        with np.errstate(invalid="ignore", over="ignore"):
            sums = np.einsum("nk->n", probs)
        bad = (np.abs(sums - 1) > _ROW_SUM_TOLERANCE) & mask
        if bad.any():
            hint = (
                "pass P(class 1) with shape [N]"
                if probs.shape[1] == 1
                else "if these are logits, apply softmax"
            )
            row = bad.argmax()
            raise ValueError(f"probs row {row} sums to {sums[row]:.6g}, not 1; {hint}")


def n_classes(probs: Array) -> int:
    """K for [N, K], and 2 for [N]."""
    return probs.shape[1] if probs.ndim == 2 else 2


def check_inputs(
    probs: ArrayLike, labels: ArrayLike, mask: ArrayLike | None, *, allow_empty: bool = False
) -> Inputs:
    """Check the three arguments that every metric takes.

    Raises:
        ValueError: naming the argument, the row and the bad value.
    """
    probs, mask = check_probs(probs, mask, allow_empty=allow_empty)
    return Inputs(probs, check_ids("labels", labels, n_classes(probs), mask), mask)
