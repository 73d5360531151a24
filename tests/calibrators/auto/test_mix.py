import jax
import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from dcgc_jax.calibrators.auto.mix import fit_mix, newton, precisions
from dcgc_jax.parallel.blas import one_blas_thread
from tests import dense


def drawn(weights, n_row):
    design = dense.normal(0, n_row, 3, len(weights))
    noise = np.random.default_rng(1).gumbel(size=(n_row, 3))
    return design, (design @ weights + noise).argmax(1)


def test_newton_finds_scipys_optimum_and_skips_unlabelled_rows():
    design, labels = drawn([2, -1, 0, 0.5], 60)
    labels[50:] = -1
    precision = precisions(np.array([1.0, 1, 0, 1]))[-2]

    def objective(theta):
        fit = log_softmax(design[:50] @ theta, axis=1)[np.arange(50), labels[:50]]
        return theta @ precision @ theta / 2 - fit.sum()

    got = jax.jit(newton)(design, 0.0, labels, precision, np.full(4, -20, np.float32))
    np.testing.assert_allclose(got, minimize(objective, np.zeros(4)).x, atol=5e-3)


def test_the_mix_recovers_true_weights_and_gains_only_from_a_useful_view():
    held_out = np.arange(2000) % 5 == np.arange(6)[:, None]
    for weights, least, most in (([1, 1.5, 0], 0.1, 1), ([2, 0, 0], -0.005, 0.005)):
        design, labels = drawn(weights, 2000)
        with one_blas_thread():
            mix = dense.float64(
                jax.jit(fit_mix)(
                    np.stack([design] * 6), 0.0, labels, held_out, precisions(np.ones(3))
                )
            )
        np.testing.assert_allclose(mix.weights, weights, atol=0.15)
        assert least < mix.gain < most
