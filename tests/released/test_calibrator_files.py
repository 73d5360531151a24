"""A calibrator saved by the release gives what it gave then, and so does a new copy of it."""

import json

import numpy as np
import pytest
from scipy.special import softmax

from dcgc_jax import load_calibrator
from tests.registries import registrations_undone
from tests.released import cases
from tests.released.cases import CASES, FIXTURES

pytestmark = pytest.mark.filterwarnings("error::dcgc_jax.CalibrationWarning")
EXPLANATIONS = json.loads((FIXTURES / "explanations.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module", autouse=True)
def own_methods():
    with registrations_undone():
        cases.register_own_methods()
        yield


def load(name):
    return load_calibrator(FIXTURES / "calibrators" / f"{name}.npz")


def released(name, output="probs"):
    return cases.arrays("outputs")[f"{name}/{output}"]


@pytest.mark.parametrize("name", CASES)
def test_outputs(name, tmp_path):
    load(name).save(tmp_path / "again.npz")
    inputs = cases.inputs(CASES[name])
    for calibrator in (load(name), load_calibrator(tmp_path / "again.npz")):
        result = calibrator.apply(**inputs)
        rows = cases.pinned_rows(len(result.probs))
        np.testing.assert_allclose(result.probs[rows], released(name), atol=1e-4, rtol=0)
        np.testing.assert_allclose(result.edge_weights, released(name, "edge_weights"), rtol=1e-3)
        assert calibrator.method == CASES[name].method
        assert calibrator.class_names == (cases.CLASS_NAMES if CASES[name].named else None)
        for key, old in EXPLANATIONS.get(name, {}).items():
            new = result.explanation[key]
            if isinstance(old, dict):  # its keys are text for people, and may be reworded
                old, new = (sorted(filter(None, own.values())) for own in (old, new))
            assert key == "summary" or new == pytest.approx(old, abs=1e-5), key


def test_named_nodes_are_found_in_another_order(tmp_path):
    load("auto-named").save(tmp_path / "again.npz")
    graph, logits = cases.inputs(CASES["auto-named"]).values()
    graph = graph._replace(senders=119 - graph.senders, receivers=119 - graph.receivers)
    for calibrator in (load("auto-named"), load_calibrator(tmp_path / "again.npz")):
        result = calibrator.apply(graph, logits=logits[::-1], node_ids=cases.node_ids(120)[::-1])
        np.testing.assert_allclose(result.probs[::-1], released("auto-named"), atol=1e-4)


def test_the_state_of_ts_is_the_temperature():
    logits = cases.inputs(CASES["ts"])["logits"] / float(load("ts").state)
    np.testing.assert_allclose(softmax(logits, axis=1), released("ts"), atol=1e-5)


@pytest.mark.parametrize("method", ["ts", "vs", "gats", "auto"])
def test_on_a_bare_edge_list(method):
    case = cases.arrays("unweighted/case")
    calibrator = load_calibrator(FIXTURES / "unweighted" / f"{method}.npz")
    result = calibrator.apply(case["edges"], logits=case["logits"])
    np.testing.assert_allclose(result.probs, case[method], atol=1e-4)
