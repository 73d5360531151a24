"""The variants that `paper/sage.py` and `paper/departures.py` set against ours."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebvander

from dcgc_jax.graph import make_graph, whole
from tests import dense
from tests.dense import K, N, assert_close, float64, normal


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments" / "paper")


def test_the_normalised_mean_divides_by_the_summed_weights():
    graph, xw, bias = dense.awkward_graph(), normal(0, N, 2 * K), normal(1, K)
    layer = importlib.import_module("sage").normalised_sage
    found = jax.jit(lambda g: layer(g, g.edges, whole(g).outer)({"b": bias}, xw))(graph)
    a = dense.adjacency(graph)
    assert_close(found, a @ xw[:, :K] / a.sum(1, keepdims=True).clip(1e-9) + xw[:, K:] + bias)


def test_the_authors_wats_matches_its_formula_in_the_eigenbasis():
    ring, logits = np.arange(N), normal(0, N, K)
    ends = np.c_[[ring, np.roll(ring, 1)], np.random.default_rng(0).integers(N, size=(2, 20))]
    graph = make_graph(*ends[:, ends[0] != ends[1]], n_node=N, undirected=True)
    net = importlib.import_module("departures").AuthorsWATS()
    inputs = net.inputs(SimpleNamespace(problem=SimpleNamespace(graph=graph)), logits, whole(graph))
    params = dense.random_like(jax.eval_shape(net.init, jax.random.key(0), inputs, None))
    first, last = float64(params)["params"].values()

    a = dense.adjacency(graph)
    values, vectors = np.linalg.eigh(-dense.symmetric(a))
    spectrum = vectors.T @ np.log1p(2 * dense.adjacency(graph, 1).sum(1))
    terms = vectors @ (chebvander(values, 4) * spectrum[:, None]) * np.exp(-0.4 * np.arange(5))
    hidden = dense.relu(terms / abs(terms).sum(1, keepdims=True) @ first["kernel"] + first["bias"])
    temperature = dense.softplus(hidden @ last["kernel"] + last["bias"])
    assert_close(jax.jit(net.apply)(params, inputs, None), logits / temperature)


def test_alpha_and_beta_are_chosen_on_validation_nodes():
    sage, base = importlib.import_module("sage"), {"accuracy": 0.8, "confidence": 0.9, "weight": 2}
    grid = [base | {"ece": 0.01 * i, "val_nll": abs(i - 15)} for i in range(16)]
    found = {"grid": [grid] * 2, "normalised": [[{"ece": 0.04}]] * 2}
    runs = [base | {"method": m, "ece": 0.05} for m in ("uncalibrated", "ts") for _ in range(2)]
    main, _ = sage.rows({"cells": [{"diagnostics": {"sage": found}}], "runs": runs})
    assert [value.mean for value in main] == pytest.approx([80, 5, 5, 8 - 5, 4 - 5, 15 - 5])
