import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dcgc_jax.models.optimise import l2, masked_mean, minimise
from tests.dense import assert_close

TARGET, DECAY, EPOCHS = np.float32([1, -2]), 0.3, 8


def adam(updates):
    x, m, v = np.zeros((3, 2))
    for t in range(1, updates + 1):
        g = 2 * (x - TARGET) + DECAY * x
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        x = x - 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return x


def fit(scores, patience):
    return minimise(
        lambda x, _: ((x - TARGET) ** 2).sum() + DECAY * l2(x),
        lambda _, epoch: scores[epoch],
        jnp.zeros(2),
        learning_rate=0.1,
        epochs=EPOCHS,
        patience=patience,
    )


# Scores by epoch, and the winning epoch without and with a patience of 2.
CASES = [
    ([9, 8, 7, 6, 5, 4, 3, 2, 1, 0], 8, 8),
    ([0, 1, 1, 1, 1, 1, 1, 1, 1, 1], 0, 0),
    ([5, 3, 3, 3, 3, 3, 3, 3, 3, 3], 1, 1),
    ([5, 6, 4, 6, 6, 1, 6, 6, 6, 6], 5, 2),
    ([np.nan, 2, np.nan, 1, np.nan, 4, 4, 4, 4, 4], 3, 3),
]


@pytest.mark.parametrize("patience", [None, 2])
def test_keeps_the_first_best_epoch_of_adam_for_each_row_of_a_batch(patience):
    scores = np.float32([case[0] for case in CASES])
    epochs = [case[2 if patience else 1] for case in CASES]
    best = jax.jit(jax.vmap(lambda row: fit(row, patience)))(scores)
    assert best.epoch.tolist() == epochs
    assert_close(best.params, np.array([adam(epoch) for epoch in epochs]))
    assert_close(best.score, scores[np.arange(len(CASES)), epochs])


def test_masked_mean():
    mask = np.array([[True, False, True], [False] * 3])
    assert jax.jit(masked_mean)(np.float32([1, np.nan, 4]), mask).tolist() == [2.5, 0]
