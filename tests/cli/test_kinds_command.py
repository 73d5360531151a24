"""Each kind of model, from Parquet under other names to probabilities and a report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.api.worlds import KINDS, apply_links, as_tables, fit, fit_links, link_world, loss, world

NAMES = {"node": "user", "label": "truth", "split": "part", "source": "a", "target": "b"}
COLUMNS = [word for role, name in NAMES.items() for word in (f"--{role}-column", name)]
APPLY = ["apply", "--calibrator", "out/calibrator.npz", "--out", "new"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def options(tables):
    """Write the tables, and give the options that name them."""
    tables = {k.replace("graph", "edges"): x for k, x in tables.items() if x is not None}
    for name, table in tables.items():
        table.rename(columns=NAMES).to_parquet(f"{name}.parquet", index=False)
    return [word for name in tables for word in (f"--{name}", f"{name}.parquet")]


def outputs(folder):
    found = json.loads(Path(folder, "results.json").read_text())
    return pd.read_csv(Path(folder, "probabilities.csv")), found


@pytest.mark.parametrize("kind", KINDS)
def test_nodes(kind, dcgc):
    w = world(kind)
    tables, expected = as_tables(w, pd), fit(w).probs
    columns = COLUMNS[:2] + COLUMNS[4:] if kind == "multilabel" else COLUMNS
    more = ["--node-type", "paper"] * (kind == "typed")
    printed = dcgc("calibrate", *options(tables), *columns, *more, "--out", "out")
    frame, found = outputs("out")
    np.testing.assert_allclose(frame.iloc[:, 1:].squeeze(), expected, atol=2e-4)
    nll = found["evaluation"]["after"]["nll"]
    assert nll == pytest.approx(loss(expected, w.labels, w.test), rel=1e-3)
    page = Path("out/report.html").read_bytes()
    assert "Calibration helped" in printed and b"Calibration helped" in page
    dcgc("report", "out", "--out", "again")
    assert b"Calibration helped" in Path("again/report.html").read_bytes()

    assert "Drift: none found" in dcgc(*APPLY, *options(tables))
    assert outputs("new")[1]["evaluation"]["after"]["nll"] == pytest.approx(nll, rel=1e-3)


def test_a_model_that_says_nothing(dcgc):
    w = world("binary")
    w.logits[:] = 0
    dcgc("calibrate", *options(as_tables(w, pd)), *COLUMNS, "--out", "out")
    assert outputs("out")[0].probability.mean() == pytest.approx(w.labels.mean(), abs=0.03)


def test_decisions_groups_and_some_nodes(dcgc):
    w = world("binary")
    tables, expected = as_tables(w, pd), fit(w, recall=0.8, alpha=0.2)
    tables["labels"]["region"] = np.resize(["<north>", "=south"], 900)
    asked = ["--recall", "0.8", "--alpha", "0.2", "--group-column", "region"]
    dcgc("calibrate", *options(tables), *COLUMNS, *asked, "--out", "out")
    (frame, found), page = outputs("out"), Path("out/report.html").read_text("utf-8")
    np.testing.assert_array_equal(frame.flagged, expected.flagged)
    np.testing.assert_array_equal(frame[["in_set_0", "in_set_1"]], expected.sets)
    recall = expected.flagged[w.test & (w.labels == 1)].mean()
    assert found["decisions"]["flags"][0]["recall"]["mean"] == pytest.approx(recall)
    assert "&lt;north&gt;" in page and "<north>" not in page

    Path("some.csv").write_text(f"{frame.node[8]}\n{frame.node[6]}\n")
    dcgc(*APPLY, *options(tables | {"labels": None}), "--nodes", "some.csv")
    some = frame.loc[[8, 6]].reset_index(drop=True)
    pd.testing.assert_frame_equal(outputs("new")[0], some, atol=1e-5)


def test_another_graph_is_noticed_and_an_update_adapts(dcgc):
    dcgc("calibrate", *options(as_tables(world(), pd)), *COLUMNS, "--out", "out")
    other = as_tables(world(seed=1, shares=(0.1, 0.2, 0.7)), pd)
    only_test = other | {"labels": other["labels"].query("split == 'test'")}
    assert "Drift: shifted" in dcgc(*APPLY, *options(only_test))
    before = outputs("new")[1]["evaluation"]["after"]["nll"]
    assert "Drift: none found" in dcgc(*APPLY, *options(other), "--update")
    assert outputs("new")[1]["evaluation"]["after"]["nll"] < 0.85 * before
    assert Path("new/calibrator.npz").exists()


def test_links(dcgc):
    w, ids = link_world(), np.array([f"n{i}" for i in range(400)], object)
    edges, pairs = (
        pd.DataFrame({"source": ids[u], "target": ids[v]}) for u, v in (w.graph, w.pairs)
    )
    pairs = pairs.assign(logit=w.logits, label=w.labels, split=np.where(w.val, "val", "test"))
    z = pd.DataFrame(w.z).add_prefix("z").assign(node=ids)
    given = options({"edges": edges, "pairs": pairs, "embeddings": z})
    dcgc("calibrate", *given, *COLUMNS, "--base-rate", "0.005", "--out", "out")
    dcgc(*APPLY, *given)
    expected = apply_links(fit_links(w, base_rate=0.005).calibrator, w).probs
    for folder in ("out", "new"):
        frame, found = outputs(folder)
        np.testing.assert_array_equal(frame[["source", "target"]], ids[w.pairs.T])
        np.testing.assert_allclose(frame.probability, expected, atol=1e-4)
        assert found["evaluation"]["nodes"] == 400 and found["evaluation"]["log_reliability"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "give --logits, or --pairs"),
        (["--logits", "z"], "give --labels"),
        (["--pairs", "p", "--logits", "z"], "--logits does not go with --pairs"),
        (["--logits", "z", "--embeddings", "e"], "--embeddings needs --pairs"),
        (["--pairs", "p", "--base-rate", "1%"], "--base-rate: expected numbers"),
    ],
)
def test_options_that_do_not_go_together(args, message, dcgc):
    assert message in dcgc("calibrate", *args, "--out", "out", status=2)
