import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from flax import nnx

from dcgc_jax import CalibrationWarning, InputError
from dcgc_jax.interop.models import CheckedModel

MATRIX = np.random.default_rng(0).normal(size=(5, 3, 7)).astype(np.float32)
WEIGHTS = np.linspace(0, 2, 7, dtype=np.float32)


@jax.jit
def call(model, multipliers):
    return model(multipliers)


def test_a_traced_models_arrays_are_arguments():
    checked = CheckedModel("model", lambda w: jnp.asarray(MATRIX) @ w, 5, 7)
    model = checked.freeze()
    assert [leaf.shape for leaf in jax.tree.leaves(model)] == [MATRIX.shape]
    np.testing.assert_allclose(call(model, WEIGHTS), MATRIX @ WEIGHTS, atol=1e-5)


def test_nnx_module():
    layer = nnx.Linear(7, 3, rngs=nnx.Rngs(0))
    checked = CheckedModel("model", lambda w: layer(MATRIX[:, 0] * w), 5, 7)
    model, kernel = checked.freeze(), np.asarray(layer.kernel[...])
    gradient = jax.jit(jax.grad(lambda w: model(w).sum()))(WEIGHTS)
    np.testing.assert_allclose(gradient, MATRIX[:, 0].sum(0) * kernel.sum(1), atol=1e-5)


def test_numpy_models_share_one_program_and_may_write_to_their_argument():
    traces = []

    @jax.jit
    def batched(model, multipliers):
        traces.append(1)
        return jax.vmap(model)(multipliers)

    for scale in (2, 3):

        def function(multipliers, scale=scale):
            multipliers[:] *= scale
            return MATRIX.astype(np.float64) @ multipliers

        checked = CheckedModel("model", function, 5, 7)
        found = batched(checked.freeze(), np.stack([WEIGHTS, -WEIGHTS]))
        np.testing.assert_allclose(found[1], -scale * MATRIX @ WEIGHTS, atol=1e-5)
    assert len(traces) == 1


def test_a_model_with_state_is_called_back_once_at_a_time():
    buffer = np.zeros(7)

    def function(multipliers):
        buffer[:] = multipliers
        time.sleep(0.02)
        return MATRIX @ buffer

    checked, batch = CheckedModel("model", function, 5, 7), np.eye(7, dtype=np.float32)
    model = checked.freeze()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda w: np.asarray(call(model, w)), batch))
    np.testing.assert_allclose(found, MATRIX.transpose(2, 0, 1), atol=1e-6)


def test_the_package_imports_no_optional_library():
    code = "import sys, dcgc_jax.interop; sys.exit(bool({'torch', 'networkx'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def through_torch(multipliers):
    torch = pytest.importorskip("torch")
    return torch.tensor(MATRIX) @ torch.tensor(multipliers)


def by_assignment(multipliers):
    copy = np.zeros(7)
    for i in range(7):
        copy[i] = multipliers[i]
    return MATRIX @ copy


@pytest.mark.parametrize(
    "function",
    [
        through_torch,
        by_assignment,
        lambda w: MATRIX @ scipy.sparse.coo_array((w, (range(7), range(7)))).diagonal(),
        lambda w: MATRIX @ scipy.sparse.diags(w).diagonal(),
        lambda w: MATRIX @ np.array(w.tolist()),
        lambda w: MATRIX[..., np.asarray(w) >= 0] @ w[w >= 0],
    ],
)
def test_what_cannot_be_traced_is_called_back_on_numpy_arrays(function):
    seen = []
    checked = CheckedModel("model", lambda w: seen.append(w) or np.asarray(function(w)), 5, 7)
    np.testing.assert_allclose(call(checked.freeze(), WEIGHTS), MATRIX @ WEIGHTS, atol=1e-5)
    assert isinstance(seen[-1], np.ndarray)


def test_a_model_that_needs_jax_but_cannot_be_traced_is_only_called_directly():
    checked = CheckedModel("model", lambda w: MATRIX @ w.at[0].add(0 if w[0] > 0 else 1), 5, 7)
    np.testing.assert_allclose(checked.freeze(True)(WEIGHTS + 1), MATRIX @ (WEIGHTS + 1), atol=1e-5)
    with pytest.raises(InputError, match=r"cannot be traced \(Attempted boolean"):
        checked.freeze()
    with pytest.warns(CalibrationWarning, match="can deadlock"):
        CheckedModel("model", lambda w: jnp.dot(MATRIX, np.asarray(w)), 5, 7).freeze()


@pytest.mark.parametrize("convert", [jnp.asarray, np.asarray])
def test_one_logit_a_node_is_a_column(convert):
    checked = CheckedModel("model", lambda w: MATRIX[:, 0] @ convert(w), 5, 7)
    for found in (call(checked.freeze(), WEIGHTS), checked.freeze(True)(WEIGHTS)):
        np.testing.assert_allclose(found, MATRIX[:, :1] @ WEIGHTS, atol=1e-5)
