import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dcgc_jax.graph import receptive_field
from dcgc_jax.kernels.sparsity import entries
from dcgc_jax.parallel import one_device, run_batch
from dcgc_jax.parallel.divide import Divider
from dcgc_jax.parallel.seeds import across_seeds
from tests.dense import adjacency, assert_close, awkward_graph, normal

SHARED = jnp.asarray(normal(0, 64, 64))
CALLS = [(jnp.asarray(normal(i, 64)), SHARED) for i in range(1, 8)]
EXPECTED = [np.outer(x, x) @ np.asarray(m, np.float64) for x, m in CALLS]
ONE_OUTPUT = SHARED.nbytes


def product(x, matrix):
    return jnp.outer(x, x) @ matrix


@pytest.mark.parametrize(("room", "most"), [(1e9, 7), (8 * ONE_OUTPUT, 4), (1, 1)])
def test_vmap_runs_in_rounds_that_fit(room, most):
    rounds = []
    outputs, _ = run_batch(product, CALLS, "vmap", rounds.append, room)
    np.testing.assert_allclose(outputs, EXPECTED, rtol=1e-3, atol=1e-3)
    assert sum(rounds) == 7
    assert most / 2 <= max(rounds) <= most


@pytest.mark.parametrize(("room", "threads"), [(1e9, 3), (1, 1)])
def test_map_uses_as_many_threads_as_fit(monkeypatch, room, threads):
    meeting, seen, timed = threading.Barrier(threads), set(), one_device.timed

    def watched(program, args):
        seen.add(threading.get_ident())
        meeting.wait(60)
        return timed(program, args)

    monkeypatch.setattr(one_device, "count_cores", lambda: 3)
    monkeypatch.setattr(one_device, "timed", watched)
    outputs, _ = run_batch(product, CALLS[:6], "map", room=room)
    np.testing.assert_allclose(outputs, EXPECTED[:6], rtol=1e-3, atol=1e-3)
    assert len(seen) == threads


@pytest.mark.parametrize("room", [1e9, 6 * ONE_OUTPUT])
def test_an_accelerator_batches_its_share_of_the_seeds(monkeypatch, room):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    [(outputs, _)] = across_seeds(product, CALLS, room)
    np.testing.assert_allclose(outputs, EXPECTED, rtol=1e-3, atol=1e-3)


def test_each_edge_lies_in_exactly_one_part():
    graph = awkward_graph()
    a, n_edge = adjacency(graph), len(graph.senders)
    field = receptive_field(graph, np.arange(len(a)) < 2)
    whole, block = np.zeros_like(a), np.zeros((2, len(a)))
    for part, own in Divider(n_edge, 4)((graph, field)):
        assert len(part.senders) == -(-n_edge // 4)
        for into, sparsity in ((whole, part.globals.sparsity), (block, own.outer.sparsity)):
            rows, cols, ids = entries(sparsity.forward)
            np.testing.assert_array_equal(part.senders[ids], cols)
            np.add.at(into, (rows, cols), part.edges[ids])
    assert_close([whole, block], [a, a[:2]])
