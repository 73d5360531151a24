"""`auto`'s mix of views, cross-validated over graphs."""

from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.benchmark.calibration.views import Views
from dcgc_jax.calibrators.auto.mix import Mix, biases_and_priors, fit_mix
from dcgc_jax.calibrators.auto.sample import N_FOLD
from dcgc_jax.parallel.blas import one_blas_thread

_MAX_VALUES = 2**15  # rows × classes


def deal(owners: np.ndarray) -> np.ndarray:
    """Each row's fold. A graph's rows stay together, unless there is only one graph."""
    graphs, number = np.unique(owners, return_inverse=True)
    return (number if len(graphs) > 1 else np.arange(len(owners))) % N_FOLD


@jax.jit
@jax.default_matmul_precision("highest")
def _fit(
    design: jax.Array, offset: jax.Array, labels: jax.Array, folds: jax.Array, priors: jax.Array
) -> Mix:
    held_out = folds == jnp.arange(N_FOLD + 1)[:, None]
    designs = jnp.broadcast_to(design, (N_FOLD + 1, *design.shape))
    return fit_mix(designs, offset, labels, held_out, priors)


def fit_views(
    views: Views, predicting: Collection[str], labels: np.ndarray, owners: np.ndarray
) -> tuple[dict[str, float], np.ndarray, float]:
    """Each view's weight, a bias per class, and the cross-validated gain in NLL over TS.

    Args:
        views: [n, K] scaled views by name, the logits first.
        predicting: The views that are predictions in their own right.
        labels: [n]; −1 on rows to skip.
        owners: [n], each row's graph.
    """
    n_class, rows = next(iter(views.values())).shape[1], np.flatnonzero(labels >= 0)
    if len(rows) > (most := max(_MAX_VALUES // n_class, 512)):
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    present = np.isin(np.arange(n_class), labels[rows])
    biases, priors = biases_and_priors([name in predicting for name in views], present)
    columns = [*(view[rows] for view in views.values()), *biases]
    design = np.stack(np.broadcast_arrays(*columns), axis=-1)
    extra = -len(rows) % 32  # so that folds of slightly different sizes share a program
    with one_blas_thread():
        theta, gain = jax.device_get(
            _fit(
                np.pad(design, ((0, extra), (0, 0), (0, 0))),
                np.where(present, 0, -1e4).astype(np.float32),
                np.pad(labels[rows], (0, extra), constant_values=-1),
                np.pad(deal(owners[rows]), (0, extra)),
                priors,
            )
        )
    bias = theta[len(views) :] if len(theta) > len(views) else np.zeros(n_class, np.float32)
    weights = dict(zip(views, map(float, theta), strict=False))
    return weights, bias, float(gain) if present.sum() > 1 else 0.0
