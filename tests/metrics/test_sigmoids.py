"""Metrics of one or several sigmoids, against float64 NumPy."""

import jax
import numpy as np
import pytest

from dcgc_jax import InputError, metrics


@pytest.fixture
def tags():
    """Probabilities [200, 5] with ties, labels with gaps, a mask, and the entries that count."""
    rng = np.random.default_rng(0)
    probs = rng.integers(1, 97, (200, 5)) / 97
    labels = rng.choice([np.nan, -1, 0], (200, 5), p=[0.1, 0.1, 0.8])
    labels[(labels == 0) & (rng.random((200, 5)) < probs**2)] = 1
    mask = rng.random(200) < 0.7
    return probs, labels, mask, mask[:, None] & (labels >= 0)


ORACLES = {
    "nll": lambda p, y: -np.log(np.where(y, p, 1 - p)).mean(),
    "brier": lambda p, y: ((p - y) ** 2).mean(),
    "ece": lambda p, y: np.abs(np.bincount(np.int64(20 * p), p - y)).sum() / len(p),
    "ece_noise_floor": lambda p, y: float(metrics.ece_noise_floor(p)),
    "average_precision": lambda p, y: np.mean([y[p >= score].mean() for score in p[y == 1]]),
}


@pytest.mark.parametrize("name", ORACLES)
def test_known_entries_are_pooled(tags, name):
    (probs, labels, mask, counted), metric = tags, getattr(metrics, name)
    expected = pytest.approx(ORACLES[name](probs[counted], labels[counted]), abs=1e-6)
    assert metric(probs, labels, mask=mask, multilabel=True) == expected
    assert metric(probs, labels, mask=counted, multilabel=True) == expected
    assert metric(probs[counted][:, None], labels[counted]) == expected
    traced = jax.jit(metric, static_argnames="multilabel")
    assert traced(probs, labels, mask=mask, multilabel=True) == expected
    with pytest.raises(InputError):
        metric(probs, labels)


def test_reliability_counts_entries(tags):
    probs, labels, mask, counted = tags
    found = metrics.reliability(probs, labels, mask=mask, n_bins=2, multilabel=True)
    np.testing.assert_array_equal(found.count, np.bincount(probs[counted] > 0.5))
    assert found.accuracy[1] == pytest.approx(labels[counted & (probs > 0.5)].mean(), abs=1e-6)


def test_average_precision_of_two_columns_and_of_no_positive():
    probs = np.array([0.9, 0.8, 0.7, 0.1])
    assert metrics.average_precision(np.c_[1 - probs, probs], [1, 0, 1, 0]) == pytest.approx(5 / 6)
    assert np.isnan(metrics.average_precision(probs, [0, 0, 0, 0]))
