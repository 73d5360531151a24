import jax
import numpy as np
import pytest

from dcgc_jax.kernels import edge_dot, pair_scores, squared_distances
from dcgc_jax.kernels.noise import dropout
from tests.dense import assert_close, finite_differences, float64, normal, relu


def ends(n_edge, n_node=6):
    return np.random.default_rng(0).integers(n_node, size=(2, n_edge), dtype=np.int32)


def test_dots_and_distances(jit):
    left, right = ends(4200)
    pairs = [(normal(w, 6, w), normal(w + 1, 8, w)) for w in (1, 3, 4, 7, 8, 21, 65)]

    def both(pairs):
        return [[f(a, left, b, right) for f in (edge_dot, squared_distances)] for a, b in pairs]

    for found, (a, b) in zip(jit(both)(pairs), float64(pairs), strict=True):
        assert_close(found, [(a[left] * b[right]).sum(1), ((a[left] - b[right]) ** 2).sum(1)])


def test_the_distances_gradient(jit):
    (left, right), x = ends(500), normal(1, 6, 3)
    found = jit(jax.grad(lambda x: squared_distances(x, left, x, right).mean()))(x)
    assert_close(
        found, finite_differences(lambda x: ((x[left] - x[right]) ** 2).sum(1).mean(), float64(x))
    )


def test_a_traced_index_out_of_range_reads_the_last_row(jit):
    x, index = normal(1, 6, 9), np.int32([6, 2**31 - 1])
    assert_close(jit(edge_dot)(x, index, x, index), np.full(2, x[-1] @ x[-1]))


@pytest.mark.parametrize(
    ("n_edge", "rate", "width"), [(23, 0.0, 4), (230, 0.6, 12), (23, 0.6, 68), (0, 0.6, 4)]
)
def test_scores_and_gradients(jit, n_edge, rate, width):
    senders, receivers = ends(n_edge)
    args, seed = (normal(1, 6, width), normal(2, 6, width), normal(3, width)), np.uint32(7)
    g = normal(4, n_edge) * (np.arange(n_edge) % 5 > 0)

    def run(*args):
        out, pull = jax.vjp(lambda *x: pair_scores(*x, senders, receivers, seed, rate), *args)
        return out, pull(g), dropout(np.ones((n_edge, width), np.float32), rate, seed)

    scores, gradients, mask = float64(jit(run)(*args))

    def oracle(a, b, readout):
        return (relu(a[senders] + b[receivers]) * mask) @ readout

    a, b, readout = float64(args)
    assert_close(scores, oracle(a, b, readout))
    assert_close(gradients[0], finite_differences(lambda x: oracle(x, b, readout) @ g, a))
    assert_close(gradients[1], finite_differences(lambda x: oracle(a, x, readout) @ g, b))
    assert_close(gradients[2], finite_differences(lambda x: oracle(a, b, x) @ g, readout))


def test_scores_of_more_nodes_than_stay_in_cache(jit):
    n_node, n_edge, width = 14_000, 60_000, 40
    (senders, receivers), g = ends(n_edge, n_node), normal(4, n_edge)
    a, b, readout = normal(1, n_node, width), normal(2, n_node, width), normal(3, width)

    def run(a, b):
        out, pull = jax.vjp(lambda *x: pair_scores(*x, readout, senders, receivers, None, 0), a, b)
        return out, *pull(g)

    x = a[senders] + b[receivers]
    flow, sums = (x > 0) * g[:, None] * float64(readout), np.zeros((2, n_node, width))
    np.add.at(sums[0], senders, flow)
    np.add.at(sums[1], receivers, flow)
    assert_close(jit(run)(a, b), [relu(x) @ float64(readout), *sums])
