"""Every scalar metric against a float64 NumPy oracle, in every mode of use."""

import jax
import numpy as np
import pytest
from scipy import optimize, stats

from dcgc_jax import metrics


def top(probs, labels):
    if probs.ndim == 1:
        return probs, labels == 1
    return probs.max(1), probs.argmax(1) == labels


def bins(confidence, hit, edges=None):
    """The count, mean confidence and accuracy of each non-empty bin."""
    index = np.searchsorted(np.arange(1, 20) / 20 if edges is None else edges, confidence)
    count, *sums = (np.bincount(index, weights) for weights in (None, confidence, hit))
    return count[count > 0], *(total[count > 0] / count[count > 0] for total in sums)


def ece(probs, labels, edges=None):
    count, confidence, accuracy = bins(*top(probs, labels), edges)
    return np.average(abs(accuracy - confidence), weights=count)


def maximum(probs, labels):
    _, confidence, accuracy = bins(*top(probs, labels))
    return abs(accuracy - confidence).max()


def debiased(probs, labels):
    rows = zip(*bins(*top(probs, labels)), strict=True)
    total = sum(n * ((a - c) ** 2 - a * (1 - a) / (n - 1)) for n, c, a in rows if n > 1)
    return np.sqrt(max(total, 0) / len(labels))


def smoothed(probs, labels, sigma):
    confidence, hit = top(probs, labels)
    t = (np.arange(1000)[:, None] + 0.5) / 1000
    images = [sign * confidence + shift for sign in (1, -1) for shift in (-2, 0, 2)]
    kernel = sum(stats.norm.pdf(t, image, sigma) for image in images)
    return abs(kernel @ (hit - confidence)).mean() / len(labels)


ORACLES = {
    "ece": ece,
    "nll": lambda p, y: -np.log(p[np.arange(len(y)), y]).mean(),
    "brier": lambda p, y: ((p - np.eye(p.shape[1])[y]) ** 2).sum(1).mean(),
    "accuracy": lambda p, y: (p.argmax(1) == y).mean(),
    "maximum_ece": maximum,
    "debiased_ece": debiased,
    "equal_mass_ece": lambda p, y: ece(p, y, np.quantile(p.max(1), np.arange(1, 20) / 20)),
    "classwise_ece": lambda p, y: np.mean([ece(p[:, k], y == k) for k in range(p.shape[1])]),
    "smooth_ece": lambda p, y: optimize.brentq(lambda s: smoothed(p, y, s) - s, 0.01, 0.5),
}


def spoil(probs, labels, mask):
    return np.where(mask[:, None], probs, np.nan), np.where(mask, labels, -1)


@pytest.mark.parametrize("name", ORACLES)
def test_matches_oracle_whatever_the_masked_rows_hold(name, data):
    probs, labels, mask = data
    metric, expected = getattr(metrics, name), ORACLES[name](probs[mask], labels[mask])
    probs, labels = spoil(*data)
    assert metric(probs, labels, mask=mask) == pytest.approx(expected, abs=2e-6)

    # Once traced, bad input cannot raise; it must not pass for a number either.
    with_nan, out_of_range = probs.copy(), labels.copy()
    with_nan[mask.argmax()], out_of_range[mask.argmax()] = np.nan, 99
    cases = [(probs, labels, mask), (probs, out_of_range, mask), (probs, labels, mask & False)]
    cases.append((with_nan, labels, mask))
    batched = jax.jit(jax.vmap(lambda p, y, m: metric(p, y, mask=m)))
    values = np.asarray(batched(*map(np.stack, zip(*cases, strict=True))))
    np.testing.assert_allclose(values, [expected, np.nan, np.nan, np.nan], atol=2e-6)


@pytest.mark.parametrize(
    "name", ["ece", "nll", "brier", "classwise_ece", "debiased_ece", "smooth_ece"]
)
def test_gradient_matches_finite_differences(name, data):
    probs, labels, mask = data
    step = 1e-6 * probs * np.random.default_rng(1).normal(size=probs.shape)
    ends = [ORACLES[name]((probs + sign * step)[mask], labels[mask]) for sign in (1, -1)]
    gradient = jax.jit(jax.grad(getattr(metrics, name)))(*spoil(*data), mask=mask)
    gradient = np.asarray(gradient)
    assert (gradient * step).sum() == pytest.approx((ends[0] - ends[1]) / 2, rel=0.01)
    assert not gradient[~mask].any()


def test_one_column_is_the_probability_of_class_one(data):
    probs, labels = data[0][:, 1], data[1] == 1
    both = np.stack([1 - probs, probs], axis=1), labels.astype(int)
    assert metrics.ece(probs, labels) == pytest.approx(ece(probs, labels), abs=1e-6)
    assert metrics.classwise_ece(probs, labels) == pytest.approx(ece(probs, labels), abs=1e-6)
    for name, scale in [("nll", 1), ("accuracy", 1), ("brier", 0.5)]:
        expected = scale * ORACLES[name](*both)
        assert getattr(metrics, name)(probs, labels) == pytest.approx(expected, abs=1e-6)


def test_smooth_ece_at_a_given_bandwidth(data):
    value = metrics.smooth_ece(*data[:2], bandwidth=0.02)
    assert value == pytest.approx(smoothed(*data[:2], 0.02), abs=5e-5)


@pytest.mark.parametrize("n_classes", [3, 100])
def test_a_tie_goes_to_the_lowest_class(n_classes):
    probs = np.zeros((4, n_classes), np.float32)
    probs[:, 1:3] = 0.5
    assert metrics.accuracy(probs, [1, 1, 1, 2]) == 0.75


def test_float64_input_is_not_rounded_first():
    assert metrics.accuracy([[0.5 - 1e-12, 0.5 + 1e-12]], [1]) == 1
    assert metrics.nll([[1.0, 1e-60]], [1]) == pytest.approx(60 * np.log(10))
    assert metrics.nll([1 - 1e-12], [0]) == pytest.approx(12 * np.log(10), abs=1e-3)


def test_nll_of_a_zero_probability_is_finite():
    assert metrics.nll(np.float32([[1, 0]]), [1]) == pytest.approx(87.3365, abs=1e-3)


def test_ten_million_rows_in_float32():
    rng = np.random.default_rng(0)
    p = 0.01 + 0.98 * np.sqrt(rng.random(10**7, np.float32))
    p[::2] = 0.93  # Equal terms round the same way, which is the worst case for a sum.
    y = rng.random(10**7, np.float32) < 0.8
    exact = p.astype(np.float64)
    assert not jax.config.jax_enable_x64
    assert metrics.ece(p, y) == pytest.approx(ece(exact, y), abs=1e-5)
    assert metrics.brier(p, y) == pytest.approx(np.mean((exact - y) ** 2), abs=1e-5)
    assert metrics.nll(p, y) == pytest.approx(
        -np.log(np.where(y, exact, 1 - exact)).mean(), abs=1e-5
    )
    assert metrics.accuracy(p, y) == pytest.approx(np.mean((exact > 0.5) == y), abs=1e-5)
