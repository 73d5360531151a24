from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from dcgc_jax.benchmark.calibration import METHODS, Problem, decisive, methods
from dcgc_jax.benchmark.calibration.homophily import homophily_weights
from dcgc_jax.benchmark.calibration.mix import deal, fit_views
from dcgc_jax.benchmark.calibration.part import Graphs, positions, select
from dcgc_jax.benchmark.calibration.similar import fit_similar
from dcgc_jax.benchmark.calibration.temperature import tempered_nll
from dcgc_jax.benchmark.calibration.views import reverse_edges
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from dcgc_jax.benchmark.models import build_model
from dcgc_jax.benchmark.models.registry import variable_shapes
from dcgc_jax.benchmark.settings import default_schedule
from dcgc_jax.benchmark.task import GraphSet
from dcgc_jax.benchmark.training import Run, Trained, predictor, train
from dcgc_jax.calibrators import homophily as node_homophily
from tests.benchmark.rings import SMALL, rings

METRIC = {"graph": "accuracy", "node": "balanced_accuracy", "edge": "f1"}


@cache
def trained(level):
    task = rings(level, METRIC[level])
    network = build_model("gcn", task, **SMALL)
    if level == "edge":  # Any positive values will do here, and they save a compilation.
        rng, shapes = np.random.default_rng(0), variable_shapes(network, task)
        variables = jax.tree.map(lambda x: rng.random(x.shape, np.float32) / 2, shapes)
        return task, network, Trained(Run(0), variables, ())
    schedule = replace(default_schedule(task, "gcn"), epochs=30, rate=0.02)
    return task, network, train(task, network, schedule, [Run(0)])[0]


def nll(logits, labels):
    return -log_softmax(logits.astype(float), axis=1)[np.arange(len(labels)), labels].mean()


@pytest.mark.parametrize("level", METRIC)
def test_no_method_reads_test_labels_or_the_posterior(level):
    task, network, run = trained(level)
    labels, rows = task.graphs.labels.copy(), positions(task.graphs, level, task.splits[0].test)
    labels[rows] = 1 - labels[rows]
    flipped = replace(task, graphs=task.graphs._replace(labels=labels, posterior=None))
    for name in ("ts", "dcgc+ts", "auto"):
        first, second = (METHODS[name](Problem(own, network, run)) for own in (task, flipped))
        assert first.logits.shape == (len(rows), 2)
        assert np.isfinite(first.logits).all()
        np.testing.assert_array_equal(first.logits, second.logits)


def test_ts_is_exact_and_keeps_the_decisions():
    problem = Problem(*trained("graph"))
    best = minimize_scalar(lambda t: nll(problem.val.logits / t, problem.val_labels), (0.5, 2))
    found = METHODS["ts"](problem)
    np.testing.assert_allclose(found.logits, problem.test.logits / best.x, rtol=1e-3)
    np.testing.assert_array_equal(found.decisions, problem.test.logits)


def test_a_search_passes_over_weights_that_leave_no_mistake():
    logits = np.tile(np.float32([2, 0]), (32, 1))
    assert tempered_nll(logits, np.int32([0, 0, 0, 1] * 8)) == pytest.approx(0.562335, abs=1e-5)
    assert tempered_nll(logits, np.zeros(32, np.int32)) == np.inf


def test_class_weights_leave_the_probabilities_but_not_the_decisions():
    task, network, run = trained("node")
    found = METHODS["uncalibrated"](Problem(task, network, run))
    raw = predictor(task, network, run.variables, task.splits[0].test)().outputs
    share = task.graphs.labels[:160].mean()
    np.testing.assert_allclose(found.decisions, raw, atol=1e-5)
    np.testing.assert_allclose(found.logits, raw - np.log([share, 1 - share]), atol=1e-5)


def test_decisive_weights_match_a_dense_mlp_in_the_task_s_edge_order():
    part, rng = Problem(*trained("graph")).val, np.random.default_rng(0)
    moments = decisive._moments(part)
    start = decisive._start(np.uint32(0), moments)[0]
    np.testing.assert_array_equal(decisive._apply(start, moments, part), 1)
    params = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), start)
    p, h = params["params"], part.node_logits.astype(float)
    x = np.hstack([h[part.graphs.senders], h[part.graphs.receivers]]) @ p["kernel"]
    x = (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * p["scale"] + p["offset"]
    expected = np.maximum(np.maximum(x, 0) @ p["readout"][:, 0] + p["bias"] + 1, 0)
    assert expected.std() > 0.05
    np.testing.assert_allclose(decisive._apply(params, moments, part), expected, atol=1e-3)


def test_decisive_weights_quieten_misleading_neighbours():
    # A node's label depends on itself alone, and this model has its messages turned up.
    task, network, run = trained("node")
    variables = jax.tree.map_with_path(
        lambda path, x: 6 * x if "layer_0" in str(path) and "kernel" in str(path) else x,
        run.variables,
    )
    problem = Problem(task, network, run._replace(variables=variables))
    problem.training_steps = 1000
    assert decisive.fit_decisive(problem)(problem.test).mean() < 0.8
    scores = [
        nll(METHODS[m](problem).logits, task.graphs.labels[-160:]) for m in ("dcgc-no-h+ts", "ts")
    ]
    assert scores[0] < scores[1] - 0.01


def test_homophilic_weights_are_dcgc_s_over_their_mean_at_each_receiver():
    part = Problem(*trained("graph")).val
    plain = np.asarray(node_homophily.homophily_weights(part.graphs, part.node_logits, 0.3, 0.2))
    same = part.graphs.receivers[:, None] == part.graphs.receivers
    expected = plain / (same @ plain / same.sum(1))
    np.testing.assert_allclose(homophily_weights(part, 0.3, 0.2), expected, rtol=1e-4)


@pytest.mark.parametrize("gain", [0.0, -0.1, float("nan")])
def test_auto_without_a_gain_is_exact_ts(monkeypatch, gain):
    monkeypatch.setattr(methods, "fit_views", lambda *_: ({}, np.zeros(2), gain))
    problem = Problem(*trained("graph"))
    found = METHODS["auto"](problem)
    np.testing.assert_array_equal(found.logits, METHODS["ts"](problem).logits)
    assert "exact TS" in found.note


def test_one_validation_graph_serves_auto_only_if_it_is_the_test_graph(monkeypatch):
    monkeypatch.setattr(methods, "fit_views", lambda *_: ({}, np.zeros(2), 0))
    problem = Problem(*trained("node"))
    first = problem.split.val[:1]
    problem.val, problem.val_labels = problem.part(first), problem.labels(first)
    assert "one validation graph" in METHODS["auto"](problem).note
    problem.test = problem.val
    assert "cross-validation" in METHODS["auto"](problem).note


def test_the_mix_finds_a_useful_view_and_trusts_no_single_class():
    rng = np.random.default_rng(0)
    a, b, noise = (np.outer(x, [-1, 1]).astype(np.float32) for x in rng.normal(size=(3, 2000)))
    labels, owners = 1 * (rng.random(2000) < softmax(a / 2 + b, axis=1)[:, 1]), np.arange(2000)
    views = {"logits": a, "useful": b, "noise": noise}
    weights, bias, gain = fit_views(views, ["logits"], labels, owners)
    np.testing.assert_allclose([*weights.values(), *bias], [0.5, 1, 0, 0, 0], atol=0.1)
    assert gain > 0.1
    assert fit_views(views, ["logits"], 0 * labels, owners)[2] == 0


def test_cross_validation_keeps_a_graph_in_one_fold():
    owners = np.repeat([3, 4, 7, 8, 9, 11], 4)
    np.testing.assert_array_equal(deal(owners), np.repeat([0, 1, 2, 3, 4, 0], 4))
    assert set(deal(np.zeros(10))) == set(range(5))


def test_selected_graphs_are_renumbered():
    ends = np.array([0, 1, 2, 0]), np.array([1, 0, 0, 1])
    data = GraphSet(np.array([2, 1, 3]), np.array([2, 0, 2]), np.arange(6), *ends, np.zeros(3))
    graphs = select(data, np.array([2, 1, 0]))
    assert graphs.nodes.tolist() == [3, 4, 5, 2, 0, 1]
    assert (graphs.senders.tolist(), graphs.receivers.tolist()) == ([2, 0, 4, 5], [0, 1, 5, 4])
    assert reverse_edges(graphs).tolist() == [0, 1, 3, 2]


def test_similar_graphs_vote_for_their_class():
    def singles(values):
        none, ones = np.zeros(0, int), np.ones(len(values), int)
        return Graphs(ones, 0 * ones, np.array(values)[:, None], none, none)

    vote = fit_similar(singles([0.0, 1, 5, 6, 0.5]), np.array([0, 0, 1, 1, -1]), 2, ())
    assert vote(singles([0.5, 5.5])).argmax(1).tolist() == [0, 1]


def test_a_model_that_ignores_edges_gets_ts_from_dcgc():
    problem = Problem(*trained("graph"))
    problem.network = SimpleNamespace(uses_edges=False)
    found = METHODS["dcgc+ts"](problem)
    np.testing.assert_array_equal(found.logits, METHODS["ts"](problem).logits)
    assert "ignores edges" in found.note
