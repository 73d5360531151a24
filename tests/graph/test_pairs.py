import jax
import numpy as np
import pytest

from dcgc_jax.graph import chunks, pairs
from dcgc_jax.kernels.noise import dropout
from tests.dense import assert_close, finite_differences, float64, normal, relu


@pytest.mark.parametrize(
    ("n_edge", "rate", "chunk"), [(23, 0.0, 99), (23, 0.6, 5), (23, 0.0, 5), (0, 0.6, 5)]
)
def test_scores_and_gradients(monkeypatch, n_edge, rate, chunk):
    monkeypatch.setitem(chunks._CHUNK_VALUES, jax.default_backend(), 4 * chunk)
    senders, receivers = np.random.default_rng(0).integers(6, size=(2, n_edge), dtype=np.int32)
    args, g, seed = (
        (normal(1, 6, 4), normal(2, 6, 4), normal(3, 4)),
        normal(4, n_edge),
        np.uint32(7),
    )

    @jax.jit
    def run(*args):
        out, pull = jax.vjp(lambda *x: pairs.pair_scores(*x, senders, receivers, seed, rate), *args)
        return out, pull(g), dropout(np.ones((n_edge, 4), np.float32), rate, seed)

    scores, gradients, mask = float64(run(*args))

    def oracle(a, b, readout):
        return (relu(a[senders] + b[receivers]) * mask) @ readout

    a, b, readout = float64(args)
    assert_close(scores, oracle(a, b, readout))
    assert_close(gradients[0], finite_differences(lambda x: oracle(x, b, readout) @ g, a))
    assert_close(gradients[1], finite_differences(lambda x: oracle(a, x, readout) @ g, b))
    assert_close(gradients[2], finite_differences(lambda x: oracle(a, b, x) @ g, readout))
