"""Scoring logits on test nodes: the one step of a sweep's methods that reads test labels."""

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.data import Dataset
from dcgc_jax.metrics import accuracy, brier, ece, ece_noise_floor, nll
from dcgc_jax.models.optimise import masked_mean
from dcgc_jax.parallel.programs import compiled


def _scores(
    logits: jax.Array, labels: jax.Array, mask: jax.Array, posterior: jax.Array | None
) -> dict[str, jax.Array]:
    probs = jax.nn.softmax(logits)
    scores = {f.__name__: f(probs, labels, mask=mask) for f in (ece, nll, brier, accuracy)}
    scores["ece_floor"] = ece_noise_floor(probs, mask=mask)
    if posterior is not None:
        scores["posterior_distance"] = masked_mean(jnp.abs(probs - posterior).sum(1) / 2, mask)
    return scores


def score(logits: jax.Array, data: Dataset, mask: np.ndarray) -> dict[str, float]:
    """The metrics of a `results.json` record, on the nodes in `mask`."""
    scores = compiled(_scores)(logits, data.labels, mask, data.posterior)
    return {name: float(value) for name, value in scores.items()}
