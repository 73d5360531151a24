import math
from fractions import Fraction
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy.special import softmax

from dcgc_jax.conformal import conformal_sets, conformal_threshold, set_quality, split_mask
from dcgc_jax.errors import CalibrationWarning, InputError

KEY = jax.random.key(0)
N = 1200
NODES = np.arange(N)


@pytest.fixture(scope="module")
def problem():
    """An over-confident model on a graph whose edges join equal labels."""
    rng = np.random.default_rng(0)
    labels = NODES % 4
    probs = softmax(3 * (1.5 * np.eye(4)[labels] + rng.normal(size=(N, 4))), axis=1)
    receivers = np.repeat(NODES, 4)
    senders = (receivers + 4 * rng.integers(1, N // 4, len(receivers))) % N
    return probs, labels, SimpleNamespace(senders=senders, receivers=receivers)


def test_rank_is_not_off_by_one():
    assert conformal_threshold(np.arange(1, 20) / 20, alpha=0.2) == pytest.approx(0.8, abs=1e-6)


@pytest.mark.parametrize("alpha", ["0.05", "0.1", "0.29", "0.7"])
def test_rank_equals_exact_arithmetic(alpha):
    sizes, scores = np.arange(1, 200), np.arange(1.0, 200)
    run = jax.jit(
        jax.vmap(lambda n: conformal_threshold(scores, alpha=float(alpha), mask=scores <= n))
    )
    ranks = np.array([math.ceil((n + 1) * (1 - Fraction(alpha))) for n in sizes.tolist()])
    np.testing.assert_array_equal(run(sizes), np.where(ranks > sizes, np.inf, ranks))


def test_too_few_scores_give_full_sets(problem):
    with pytest.warns(CalibrationWarning, match="5 conformal nodes are too few"):
        assert conformal_threshold([0.1, 0.2, 0.3, 0.4, 0.5], alpha=0.1) == np.inf
    with pytest.warns(CalibrationWarning):
        result = conformal_sets(KEY, *problem[:2], range(5), fit_mask=None, alpha=0.1)
    assert result.threshold == np.inf
    assert result.sets.all()


@pytest.mark.parametrize("method", ["threshold", "aps", "raps", "daps"])
def test_coverage_over_200_splits(method, problem):
    probs, labels, graph = problem
    masks = np.random.default_rng(1).permuted(np.tile(NODES < 300, (200, 1)), axis=1)

    def run(key, mask):
        result = conformal_sets(key, probs, labels, mask, fit_mask=None, method=method, graph=graph)
        return result.sets

    sets = np.asarray(jax.jit(jax.vmap(run))(jax.random.split(KEY, 200), masks))
    assert sets[:, NODES, labels][~masks].mean() == pytest.approx(271 / 301, abs=0.005)
    assert sets.sum(axis=2).mean() < (1.3 if method == "daps" else 2)


def test_labels_outside_the_mask_are_not_read(problem):
    probs, labels, _ = problem
    mask = NODES < 300
    results = [
        conformal_sets(KEY, probs, known, mask, fit_mask=~mask)
        for known in (labels, np.where(mask, labels, -1))
    ]
    np.testing.assert_array_equal(results[0].sets, results[1].sets)


def test_overlap_is_refused_or_left_out_when_traced(problem):
    def run(mask):
        return conformal_sets(KEY, *problem[:2], mask, fit_mask=range(100)).threshold

    with pytest.raises(InputError, match="shares 100 nodes with fit_mask"):
        run(NODES < 300)
    assert jax.jit(run)(NODES < 300) == pytest.approx(float(run(range(100, 300))), abs=1e-6)


def test_set_quality():
    sets = [[True, True], [False, True], [False, False], [True, True]]
    quality = set_quality(sets, [0, 0, 1, -1], mask=[0, 1, 2])
    np.testing.assert_allclose(quality, [1 / 3, 1], atol=1e-6)


def test_split_mask_is_a_random_partition():
    mask = np.arange(30) % 3 == 0
    split = jax.jit(jax.vmap(lambda key: split_mask(key, mask, share=0.3)))
    fit, held = map(np.asarray, split(jax.random.split(KEY, 1000)))
    assert (fit.astype(int) + held == mask).all()
    assert (held.sum(axis=1) == 3).all()
    np.testing.assert_allclose(held.mean(axis=0), 0.3 * mask, atol=0.06)
    assert [part.sum() for part in split_mask(KEY, [4, 9], share=0.01, n_node=30)] == [1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: conformal_threshold([0.1], alpha=90), "alpha.*got 90"),
        (lambda: conformal_threshold([0.1, np.nan]), r"scores\[1\] is NaN"),
        (lambda: conformal_threshold(np.eye(2)), r"shape \[N\]"),
        (lambda: conformal_sets(None, [0.5], [2], [0], fit_mask=None), r"labels\[0\] is 2"),
        (lambda: conformal_sets(None, [0.5], [1], [], fit_mask=None), "mask is empty"),
        (lambda: conformal_sets(None, [0.5], [1], None, fit_mask=None), "mask must select"),
        (lambda: set_quality([[0.5, 0.5]], [0]), "sets must be booleans"),
        (lambda: split_mask(KEY, [3, 4]), "n_node"),
        (lambda: split_mask(KEY, [True, False]), "at least 2"),
    ],
)
def test_refuses(call, message):
    with pytest.raises(InputError, match=message):
        call()
