import numpy as np
import pytest
from scipy.special import softmax

from dcgc_jax.calibrators.cagcn import CaGCN, cagcn_scaling
from dcgc_jax.calibrators.gats import GATS, gats_scaling, sort_descending
from dcgc_jax.calibrators.vs import VectorScaling, vector_scaling
from tests import dense
from tests.dense import assert_close, float64


def test_vector_scaling(awkward_problem, at_random_params):
    p, logits = at_random_params(VectorScaling, vector_scaling(), awkward_problem)
    assert_close(logits, float64(awkward_problem.logits) * p["scale"] + p["bias"])


def test_cagcn(awkward_problem, at_random_params):
    p, logits = at_random_params(CaGCN, cagcn_scaling(), awkward_problem)
    h, a = float64(awkward_problem.logits), dense.gcn_matrix(awkward_problem.graph)
    hidden = dense.relu(a @ h @ p["Dense_0"]["kernel"] + p["Dense_0"]["bias"])
    t = a @ hidden @ p["Dense_1"]["kernel"] + p["bias"]
    assert_close(logits, h * np.log(np.exp(t) + 1.1))


def test_gats(awkward_problem, at_random_params):
    p, logits = at_random_params(GATS, gats_scaling(), awkward_problem)
    h, trained = float64(awkward_problem.logits), np.asarray(awkward_problem.train_mask)
    a = dense.adjacency(awkward_problem.graph, 1)
    near = a + np.eye(len(a)) > 0
    gamma = np.where(trained, p["gamma_train"], np.where(a @ trained > 0, p["gamma_neighbour"], 1))
    unit = (h - h.min(1, keepdims=True)) / np.maximum(np.ptp(h, axis=1, keepdims=True), 1e-30)
    tau = -np.sort(-unit, axis=1) @ p["Dense_0"]["kernel"]
    scores = dense.leaky_relu(h @ h.T / np.outer(gamma, gamma))
    attention = softmax(np.where(near, scores, -np.inf), axis=1)
    confidence = softmax(h, axis=1).max(1)
    delta = confidence - near @ confidence / near.sum(1)
    heads = dense.softplus(attention @ (gamma[:, None] * tau) + p["omega"] * delta[:, None])
    temperature = heads.mean(1, keepdims=True) + p["base"]
    assert (temperature > 0.01).mean() > 0.5
    assert_close(logits, h / np.maximum(temperature, 0.01), 1e-3)
    assert_close(softmax(logits[5]), np.full(3, 1 / 3))


@pytest.mark.parametrize("width", [1, 2, 10, 11])
def test_rows_are_sorted_with_their_ties(width):
    x = np.random.default_rng(0).integers(-3, 4, (50, width)).astype(np.float32)
    np.testing.assert_array_equal(sort_descending(x), -np.sort(-x))
