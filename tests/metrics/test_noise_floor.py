import jax
import numpy as np
import pytest
from scipy import stats

from dcgc_jax.metrics import ece_noise_floor


def exact_floor(confidence, n_bins=20):
    """From the full Poisson-binomial distribution of each bin."""
    index = np.searchsorted(np.arange(1, n_bins) / n_bins, confidence)
    total = 0
    for members in (confidence[index == b] for b in range(n_bins)):
        pmf = np.ones(1)
        for c in members:
            pmf = np.convolve(pmf, [1 - c, c])
        total += pmf @ abs(np.arange(len(pmf)) - members.sum())
    return total / len(confidence)


@pytest.mark.parametrize("n_rows", [1, 3, 10, 40, 300, 5000])
def test_matches_the_exact_distribution(n_rows):
    rng = np.random.default_rng(n_rows)
    for a, b in [(1, 1), (5, 1), (20, 0.2), (0.2, 5), (50, 50)] * 3:
        confidence = rng.beta(a, b, 5000)
        floor = ece_noise_floor(confidence, mask=np.arange(n_rows))
        assert floor == pytest.approx(exact_floor(confidence[:n_rows]), rel=0.003, abs=1e-7)


def test_matches_monte_carlo_under_jit_and_vmap(data):
    probs, _, mask = data
    confidence = probs[mask].max(1)
    hits = np.random.default_rng(0).random((20_000, len(confidence))) < confidence
    member = np.ceil(confidence * 20)[:, None] == np.arange(21)
    expected = abs((hits - confidence) @ member).sum(1).mean() / len(confidence)
    spoilt = np.where(mask[:, None], probs, np.nan)
    floors = jax.jit(jax.vmap(lambda m: ece_noise_floor(spoilt, mask=m)))(np.stack([mask, ~mask]))
    np.testing.assert_allclose(floors, [expected, np.nan], rtol=0.01)


@pytest.mark.parametrize("miss", [0, 2**-20, 2**-14, 0.25])
def test_a_million_equal_confidences(miss):
    n = 10**6
    m = np.floor(n * miss)
    expected = 2 * (n - m) * miss * stats.binom.pmf(m, n, miss) / n
    assert ece_noise_floor(np.full(n, 1 - miss, np.float32)) == pytest.approx(expected, rel=0.002)


def test_with_no_known_label_every_row_counts(data):
    assert ece_noise_floor(data[0], np.full(300, -1)) == ece_noise_floor(data[0])
