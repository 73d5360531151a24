"""The paths that only large graphs take: rows padded to blocks, and loops over chunks."""

import jax
import numpy as np
import pytest

from dcgc_jax.calibrators.neighbours import neighbours_in
from dcgc_jax.graph import (
    attend,
    chunks,
    in_degree,
    make_graph,
    matmul,
    out_degree,
    receptive_field,
    sparsity,
    whole,
)
from dcgc_jax.interop.graphs import as_graph
from dcgc_jax.models.features import prepare_features, project
from tests.dense import adjacency, assert_close, normal

N, E = 30, 700


@pytest.fixture
def graph(monkeypatch):
    """The last node hears from none, and none hears from node 0."""
    monkeypatch.setattr(sparsity, "_MIN_BLOCKED_SIZE", 0)
    monkeypatch.setitem(chunks._CHUNK_VALUES, jax.default_backend(), 330)
    rng = np.random.default_rng(0)
    senders, receivers = rng.integers(1, N, E), rng.integers(N - 1, size=E)
    features = normal(0, N, 200) * (rng.random((N, 200)) < 0.12)
    graph = make_graph(senders, receivers, n_node=N, weights=rng.random(E), features=features)
    assert all(csr.block_rows is not None for csr in graph.globals.sparsity)
    return graph


@pytest.mark.parametrize("width", [1, 3, 5, 20, 70])
@pytest.mark.parametrize("rows", [N, 9], ids=["whole", "field"])
def test_product_and_both_gradients(graph, width, rows):
    hop = (whole(graph) if rows == N else receptive_field(graph, np.arange(N) < rows)).outer
    x, g = normal(1, N, width), normal(2, N, width) * (np.arange(N) < rows)[:, None]

    @jax.jit
    def run(hop, weights, x):
        out, pull = jax.vjp(lambda w, x: matmul(hop.matrix(w), x), weights, x)
        return out, *pull(g[:rows])

    a, dots = adjacency(graph), (g[graph.receivers] * x[graph.senders]).sum(1)
    assert hop.sparsity.forward.block_rows is not None
    assert_close(run(hop, graph.edges, x), [(a @ x)[:rows], dots, a.T @ g])


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the loop is for the CPU")
@pytest.mark.parametrize("width", [4, 16])
@pytest.mark.parametrize("emitters", [True, False])
def test_the_products_loop_compiles_into_one_kernel(graph, width, emitters):
    """Otherwise it would launch kernels for every block."""
    options = {"xla_cpu_use_fusion_emitters": emitters}
    product = jax.jit(
        lambda w, x: matmul(whole(graph).outer.matrix(w), x), compiler_options=options
    )
    text = product.lower(graph.edges, normal(1, N, width)).compile().as_text()
    assert text.count(" while(") == text.count('xla_cpu_small_call="true"') == 1


def test_forward_mode_over_the_gradient(graph):
    x, dx = normal(1, N, 16), normal(2, N, 16)
    gradient = jax.grad(lambda w, x: (matmul(whole(graph).outer.matrix(w), x) ** 2).sum() / 2, 1)
    found = jax.jit(lambda w, x: jax.jvp(lambda x: gradient(w, x), (x,), (dx,))[1])(graph.edges, x)
    a = adjacency(graph)
    np.testing.assert_allclose(found, a.T @ a @ dx, atol=1e-3)


def test_padding_reads_no_other_node(graph):
    x = np.where(np.arange(N)[:, None] == 0, np.nan, normal(1, N, 2))
    out = jax.jit(lambda g: matmul(whole(g).outer.matrix(g.edges), x))(graph)
    assert_close(out, adjacency(graph) @ np.nan_to_num(x))


def test_padding_gets_no_attention_and_adds_no_degree(graph):
    @jax.jit
    def run(graph):
        pattern = graph.globals.sparsity
        edges, own = attend(pattern, 0.0 * pattern.forward.cols, np.zeros(N, np.float32))
        return matmul(edges, np.eye(N, dtype=np.float32)), own, in_degree(graph), out_degree(graph)

    counts = adjacency(graph, 1)
    share = 1 / (1 + counts.sum(1))
    assert_close(run(graph), [share[:, None] * counts, share, counts.sum(1), counts.sum(0)])
    assert as_graph(graph).globals is graph.globals


def test_distances_and_their_gradient(graph):
    x = normal(1, N, 3)
    squares = jax.jit(jax.value_and_grad(lambda x: (neighbours_in(graph).distance(x) ** 2).mean()))(
        x
    )
    a = adjacency(graph, 1) + adjacency(graph, 1).T
    pull = (np.diag(a.sum(1)) - a) @ x / E
    assert_close(squares, [(x * pull).sum(), 2 * pull])


def test_sparse_features_drop_the_same_entries_in_the_gradient(graph):
    features, weight, g = prepare_features(graph), normal(1, 200, 3), normal(2, N, 3)
    assert features.sparsity.forward.block_rows is not None

    @jax.jit
    def run(features):
        def dropped(weight):
            return project(features, weight, 0.5, np.uint32(3))

        return dropped(np.eye(200, dtype=np.float32)), jax.vjp(dropped, weight)[1](g)[0]

    kept, gradient = map(np.asarray, run(features))
    assert_close(kept, np.where(kept != 0, 2 * np.asarray(graph.nodes), 0))
    assert 0.4 < (kept != 0).sum() / (graph.nodes != 0).sum() < 0.6
    assert_close(gradient, kept.T @ g)
