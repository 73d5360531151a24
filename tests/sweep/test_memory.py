import re

import jax
import numpy as np
import pytest

from dcgc_jax import InputError
from dcgc_jax.calibrators import get_calibrator
from dcgc_jax.data.synthetic import synthetic_graph
from tests import tiny_sweep as tiny


def needed(**options):
    with pytest.raises(InputError, match=r"needs about .* and has 0\.1 GiB") as refusal:
        tiny.sweep(memory=0.1, **options)
    return float(re.search(r"about ([\d.]+)", str(refusal.value))[1])


def test_a_sweep_that_cannot_fit_is_refused_before_it_writes(tmp_path):
    assert needed(out=tmp_path / "out") < 1
    assert not (tmp_path / "out").exists()
    graph_sized = 100 * 10_000 * len(tiny.data().graph.senders) * 4 / 2**30
    assert needed(splits=100, runs=10_000) > 2 * graph_sized  # two weighters keep their weights


def test_the_estimate_counts_the_hidden_layer():
    data = synthetic_graph(20_000, 3, mean_degree=1, n_feature=2)
    wide = needed(dataset=data, recipe_options={"hidden": 4096})
    assert wide - needed(dataset=data) > 2 * 20_000 * 4096 * 4 / 2**30


@pytest.mark.parametrize("memory", [0, -1, float("nan"), "4"])
def test_a_bad_budget(memory):
    with pytest.raises(InputError, match="positive number of GiB"):
        tiny.sweep(memory=memory)


def test_no_fit_holds_an_array_of_edges_by_width(monkeypatch):
    monkeypatch.setattr("dcgc_jax.kernels.chunks._CHUNK_VALUES", {jax.default_backend(): 2**9})
    data = synthetic_graph(100, 12, mean_degree=300, n_feature=4)
    problem, n_edge = tiny.stages_of(data)[0].problems[0], len(data.graph.senders)
    for method in ("dcgc+gats", "auto"):
        calibrator = get_calibrator(method)

        def both(key, problem, calibrator=calibrator):
            return calibrator.apply(calibrator.fit(key, problem), problem)

        text = jax.jit(both).lower(jax.random.key(0), problem).as_text()
        shapes = [[*map(int, s.split("x"))] for s in set(re.findall(r"<([\dx]+)xf32>", text))]
        per_edge = [np.prod(shape) for shape in shapes if max(shape) >= n_edge]
        assert n_edge <= max(per_edge) <= 4 * n_edge  # `auto` stacks four sets of weights
