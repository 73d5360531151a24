import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dcgc_jax import metrics

PROBS, LABELS = [[0.8, 0.2], [0.4, 0.6], [0.3, 0.7]], [0, 1, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"probs": [[2.0, -1.0]] * 3}, "probs holds 2.0 in row 0.*logits"),
        ({"probs": [[0.2, 0.1]] * 3}, "probs row 0 sums to 0.3"),
        ({"probs": [0.5, np.nan, 0.5]}, "probs holds nan in row 1"),
        ({"probs": jnp.array([0.5, 0.5, -0.5])}, "probs holds -0.5 in row 2"),
        ({"probs": [[0.5, 0.5], [1.0]]}, "probs is not a rectangular"),
        ({"probs": [PROBS] * 2}, "vmap"),
        ({"probs": [], "labels": []}, "non-empty"),
        ({"labels": [0, 2, 0]}, r"labels\[1\] is 2"),
        ({"labels": [-1, np.nan, -100]}, "every row of mask has an unknown label"),
        ({"labels": [0, 2**32, 0]}, r"labels\[1\] is 4294967296"),
        ({"labels": [0, 0.5, 1]}, r"labels\[1\] is 0.5"),
        ({"labels": [0, 1]}, r"labels must have shape \(3,\)"),
        ({"labels": ["a", "b", "a"]}, "labels must hold real numbers"),
        ({"mask": [False] * 3}, "mask is empty"),
        ({"mask": []}, "mask is empty"),
        ({"mask": [True, False]}, r"mask must have shape \(3,\)"),
        ({"mask": [0, 3]}, r"mask\[1\] is 3"),
        ({"mask": [-1]}, r"mask\[0\] is -1"),
        ({"mask": [2, 0, 2]}, "repeats index 2.*code"),
        ({"mask": [1.0, 0.0, 0.5]}, "booleans or a list of row indices"),
        ({"n_bins": 0}, "n_bins.*got 0"),
        ({"n_bins": 2.5}, "n_bins.*got 2.5"),
    ],
)
def test_refuses(change, message):
    with pytest.raises(ValueError, match=message):
        metrics.ece(**{"probs": PROBS, "labels": LABELS, **change})


@pytest.mark.parametrize(
    "name",
    [
        "nll",
        "brier",
        "accuracy",
        "reliability",
        "ece_noise_floor",
        "equal_mass_ece",
        "classwise_ece",
        "maximum_ece",
        "debiased_ece",
        "smooth_ece",
        "risk_coverage",
    ],
)
def test_every_metric_refuses_logits(name):
    with pytest.raises(ValueError, match="logits"):
        getattr(metrics, name)([[2.0, -1.0]], [0])


@pytest.mark.parametrize("row", [[np.nan, 0.5], [0.5, np.nan], [-0.5, 1.5], [0.1, 0.1]])
def test_large_matrices_are_checked_too(row):
    probs, labels = np.full((2**19, 2), 0.5, np.float32), np.zeros(2**19, np.int32)
    probs[77] = row
    with pytest.raises(ValueError, match="row 77"):
        metrics.accuracy(probs, labels)
    assert metrics.accuracy(probs, labels, mask=np.arange(2**19) != 77) == 1


def test_forms_of_input_agree():
    expected = pytest.approx((0.2 + 0.7) / 2, abs=1e-6)
    assert metrics.ece(PROBS, LABELS, mask=[2, 0]) == expected
    assert metrics.ece(PROBS, [0.0, np.nan, 0.0], mask=jnp.array([0, 2])) == expected
    assert metrics.ece(jnp.array(PROBS), np.uint8(LABELS), mask=[True, False, True]) == expected
    halves = jnp.array(PROBS, jnp.bfloat16)
    assert metrics.ece(halves, LABELS, mask=[0, 2]) == pytest.approx(0.45, abs=0.01)


def test_concrete_and_traced_arguments_mix():
    probs, mask = jnp.array(PROBS), np.array([True, False, True])
    expected = pytest.approx(0.45, abs=1e-6)
    assert jax.jit(lambda p: metrics.ece(p, [0, -1, 0], mask=[0, 2]))(probs) == expected
    assert jax.jit(lambda m: metrics.ece(PROBS, [0, -1, 0], mask=m))(mask) == expected
    assert jax.jit(lambda: metrics.ece(probs, LABELS, mask=mask))() == expected
    for rows in ([0, 2], [1, 0, 1]):
        assert jax.jit(metrics.ece)(probs, np.array(LABELS), mask=np.array(rows)) == expected
