"""Dividing validation nodes between a calibrator and the conformal threshold."""

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.conformal.inputs import input_errors
from dcgc_jax.errors import InputError
from dcgc_jax.metrics.inputs import check_mask
from dcgc_jax.validation.arrays import ArrayLike, as_array, is_traced
from dcgc_jax.validation.settings import check_count, check_key, check_share


@jax.jit
def _split(key: jax.Array, mask: jax.Array, share: float) -> tuple[jax.Array, jax.Array]:
    n_used = mask.sum()
    n_held = jnp.clip(jnp.round(share * n_used).astype(int), 1, n_used - 1)
    order = jax.random.permutation(key, len(mask))
    held = mask & jnp.zeros_like(mask).at[order].set(jnp.cumsum(mask[order]) <= n_held)
    return mask & ~held, held


def split_mask(
    key: jax.Array, mask: ArrayLike, *, share: float = 0.5, n_node: int | None = None
) -> tuple[jax.Array, jax.Array]:
    """Divide a mask at random into fitting nodes and conformal nodes, at least one of each.

    Args:
        key: a random key.
        mask: booleans [N], or concrete indices together with ``n_node``.
        share: the share that become conformal nodes; static under ``jit``.
        n_node: N; needed only with indices.

    Returns:
        ``(fit_mask, conformal_mask)``: disjoint booleans [N] whose union is ``mask``.
    """
    with input_errors():
        key, share = check_key(key), check_share("share", share)
        mask = as_array("mask", mask)
        if n_node is None and mask.dtype != bool:
            raise InputError(f"mask must be booleans, or indices with n_node; got {mask.dtype}")
        mask = check_mask(mask, mask.size if n_node is None else check_count("n_node", n_node))
    if not is_traced(mask) and np.asarray(mask).sum() < 2:
        raise InputError("mask selects 1 node; a split needs at least 2")
    return _split(key, mask, share)
