"""`auto` against exact TS, on easy and on awkward problems."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from dcgc_jax import fit_temperature, run_sweep
from dcgc_jax.calibrators import get_calibrator, make_problem
from dcgc_jax.calibrators.auto import AUTO
from dcgc_jax.data import synthetic_graph
from dcgc_jax.graph import make_graph
from dcgc_jax.models import FunctionModel
from dcgc_jax.parallel.blas import one_blas_thread

N, K, E = 1200, 4, 6000
NODES = np.arange(N)
TRAIN, TEST = NODES < 100, NODES >= 300
KEY = jax.random.key(0)


def draw(seed, edges):
    """Calibrated logits, their labels, and a graph that helps, tells nothing, or has no edges."""
    rng = np.random.default_rng(seed)
    logits = 1.5 * rng.standard_normal((N, K), np.float32)
    labels = (logits + rng.gumbel(size=(N, K))).argmax(1)
    size = 2, 0 if edges == "none" else E
    senders, receivers = np.random.default_rng(99).integers(0, N, size)
    if edges == "homophilous":
        alike = [rng.choice(np.flatnonzero(labels == labels[v])) for v in receivers]
        senders = np.where(rng.random(E) < 0.8, alike, senders)
    return make_graph(senders, receivers, n_node=N), logits, labels


def compare(graph, logits, labels, val):
    """`auto`'s state and logits, TS's logits, and the test NLL of `auto` less that of TS."""
    with one_blas_thread():
        state, ours = AUTO.fit_apply(
            KEY, make_problem(graph, logits, labels, TRAIN, val, eager=True)
        )
    theirs = logits / fit_temperature(logits, labels, mask=val)
    change = log_softmax(theirs, axis=1) - log_softmax(ours, axis=1)
    return state, ours, theirs, change[NODES, labels][TEST].mean()


def validation(size, allowed=True):
    return np.isin(NODES, np.flatnonzero(~TRAIN & ~TEST & allowed)[:size])


@pytest.mark.parametrize(
    ("edges", "size", "missing"),
    [
        ("random", 100, None),
        ("random", 100, 0),
        ("random", 20, None),
        ("random", 20, 0),
        ("none", 100, None),
    ],
)
def test_no_worse_than_ts_on_a_calibrated_model_with_nothing_to_gain(edges, size, missing):
    changes = []
    for seed in range(12):
        graph, logits, labels = draw(seed, edges)
        changes.append(compare(graph, logits, labels, validation(size, labels != missing))[-1])
    # TS's own NLL is about 0.9, and its error from fitting on n nodes about 0.5 / n.
    assert np.mean(changes) < 1 / size


def test_the_guard_gives_exact_ts_and_says_so():
    fits = [compare(*draw(seed, "random"), validation(100)) for seed in range(6)]
    guarded = [fit for fit in fits if fit[0].guarded]
    assert guarded
    assert all(state.guarded == (state.gain <= 0) for state, *_ in fits)
    for state, ours, theirs, _ in guarded:
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
        explanation = AUTO.explain(state)
        assert "exact TS" in explanation["summary"]
        assert explanation["contributions"]["logits"] == 1


def test_a_helpful_graph_is_used_and_credited():
    state, _, _, change = compare(*draw(0, "homophilous"), validation(100))
    explanation = AUTO.explain(state)
    shares = explanation["contributions"]
    assert change < -0.15
    assert (explanation["level"], explanation["guarded"]) == ("logits", False)
    assert sum(shares.values()) == pytest.approx(1)
    assert sum(s for name, s in shares.items() if "neighbour" in name or "diffused" in name) > 0.4


def test_the_compiled_fit_is_the_eager_one():
    graph, logits, labels = draw(0, "homophilous")
    with one_blas_thread():
        problem = make_problem(graph, logits, labels, TRAIN, validation(100))
        compiled = np.asarray(jax.jit(AUTO.fit_apply)(KEY, problem)[1])
        problem = make_problem(graph, logits, labels, TRAIN, validation(100), eager=True)
        eager = get_calibrator("auto", without=("eager",)).fit_apply(KEY, problem)[1]
    np.testing.assert_allclose(compiled, eager, atol=0.02)


def test_validation_nodes_of_one_class_give_exact_ts():
    graph, logits, labels = draw(0, "random")
    _, ours, theirs, _ = compare(graph, logits, labels, validation(20, labels == 1))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_a_masked_class_on_one_node_leaves_the_others_alone():
    graph, logits, labels = draw(0, "homophilous")
    plain = compare(graph, logits, labels, validation(100))[-1]
    logits[-1, (labels[-1] + 1) % K] = -1e9
    assert compare(graph, logits, labels, validation(100))[-1] == pytest.approx(plain, abs=0.02)


def test_validation_nodes_without_a_mistake_do_not_give_certainty():
    graph, logits, labels = draw(0, "random")
    val = validation(20, logits.argmax(1) == labels)
    _, ours, _, _ = compare(graph, logits, labels, val)
    # The logits' own NLL is 0.97, and that of exact TS, which is certain, is over 4,000.
    assert -log_softmax(ours, axis=1)[NODES, labels][TEST].mean() < 2.5
    assert np.exp(log_softmax(ours, axis=1)).max(1).mean() < 0.93


def test_learnt_homophily_turns_down_harmful_edges():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, K, N)
    own = (2 * np.eye(K)[labels] + rng.standard_normal((N, K))).astype(np.float32)
    graph = make_graph(*rng.integers(0, N, (2, E)), n_node=N)
    # Every edge is noise to the model.
    model = FunctionModel(
        lambda w: own + jax.ops.segment_sum(w[:, None] * own[graph.senders], graph.receivers, N) / 8
    )
    problem = make_problem(graph, model(graph.edges), labels, TRAIN, ~TRAIN & (NODES < 600))
    problem, method = replace(problem, model=model), get_calibrator("learnt-h+ts")

    @jax.jit
    def run(problem):
        state = method.fit(KEY, problem)
        return method.apply(state, problem), method.edge_weights(state, problem)

    logits, weights = map(np.asarray, run(problem))
    scaled = problem.logits / fit_temperature(problem.logits, labels, mask=problem.val_mask)
    gain = (log_softmax(logits, axis=1) - log_softmax(scaled, axis=1))[NODES, labels][600:].mean()
    assert weights.mean() < 0.5
    assert gain > 0.02


def test_closer_to_the_true_posterior_than_ts():
    results = run_sweep(
        synthetic_graph(1500),
        methods="ts,auto",
        splits=3,
        runs=1,
        recipe_options={"epochs": 200},
        diagnostics="auto-ablation",
    )
    distance = {
        method: np.mean([r["posterior_distance"] for r in results["runs"] if r["method"] == method])
        for method in ("ts", "auto")
    }
    assert distance["auto"] < 0.9 * distance["ts"]
    cell, (ts, auto) = results["cells"][0], results["runs"][::3]
    assert cell["methods"]["auto"]["explanations"][0]["level"] == "cross-fitted"
    variants = cell["diagnostics"]["auto-ablation"]["variants"]
    assert variants["everything"][0]["nll"] == pytest.approx(auto["nll"], abs=1e-3)
    assert variants["predictions kept"][0]["accuracy"] == ts["accuracy"]
    assert variants["no feature views"][0]["nll"] != variants["everything"][0]["nll"]
