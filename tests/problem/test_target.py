"""Both targets, on NumPy's and on JAX's arrays, against SciPy and autodiff."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, log_expit, log_softmax, softmax

from dcgc_jax.problem.target import SIGMOID, SOFTMAX
from tests.dense import assert_close, normal

both = pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["numpy", "jax"])
LOGITS = 100 * normal(0, 3, 4)
LABELS = {SOFTMAX: np.array([2, -1, 1]), SIGMOID: np.array([[1, 0, -1, 0], [-1] * 4, [0, 1, 1, 0]])}


@both
def test_softmax(run):
    expected = -log_softmax(LOGITS.astype(float), axis=1)[[0, 1, 2], [2, 0, 1]] * [1, 0, 1]
    assert_close(run(SOFTMAX.loss)(LOGITS, LABELS[SOFTMAX]), expected)
    assert_close(run(SOFTMAX.probs)(LOGITS / 50), softmax(LOGITS / 50.0, axis=1))


@both
def test_sigmoid_keeps_tiny_probabilities(run):
    labels = LABELS[SIGMOID]
    expected = -(log_expit(np.where(labels == 1, LOGITS, -LOGITS).astype(float)) * (labels >= 0))
    assert_close(run(SIGMOID.loss)(LOGITS, labels), expected.sum(1))
    logits = np.float32([[-60, -15, 0, 3]])
    np.testing.assert_allclose(run(SIGMOID.probs)(logits), expit(logits.astype(float)), rtol=1e-5)


@pytest.mark.parametrize("target", LABELS, ids=lambda target: target.name)
def test_curvature_is_the_hessian(target):
    design, params, labels = normal(1, 2, 3, 4), normal(2, 6), LABELS[target]

    def logits(params):
        return jnp.tensordot(params[:2], design, 1) + params[2:]

    probs = target.probs(np.asarray(logits(params)))
    views, across, biases = target.curvature(probs, target.entries(labels) >= 0, design)
    expected = jax.jit(jax.hessian(lambda p: target.loss(logits(p), labels).sum()))(params)
    assert_close(np.block([[views, across], [across.T, biases]]), np.asarray(expected))
