import importlib
import json
from pathlib import Path

import pytest

ECE = {
    "uncalibrated": 0.15,
    "ts": 0.10,
    "dcgc+ts": 0.06,
    "dcgc-no-h+ts": 0.07,
    "dcgc-no-d+ts": 0.09,
    "vs": 0.20,
    "dcgc+vs": 0.16,
}


@pytest.fixture
def script(monkeypatch, capsys):
    """Runs a script, and returns its exit status, stdout and stderr."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments" / "paper")

    def run(name, *args):
        with pytest.raises(SystemExit) as stop:
            importlib.import_module(name).EXPERIMENT.main([str(arg) for arg in args])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def folder(tmp_path):
    """Cora and Pubmed with a GCN. Under `fair`, every method scores the same."""
    runs, cells = [], []
    grid = {"alphas": [0.1, 1], "betas": [1, 10]}
    grid |= {key: [[[0.01, 0.03], [0.05, 0.09]]] for key in ("ece", "nll", "accuracy")}
    for dataset in ("cora", "pubmed"):
        for protocol in ("fair", "paper"):
            where = {"dataset": dataset, "model": "gcn", "protocol": protocol}
            runs += [
                where
                | {"method": method, "split": split, "run": 0, "nll": 0.5, "brier": 0.2}
                | {"ece": ece if protocol == "paper" else 0.03, "ece_floor": 0.02}
                | {"accuracy": 0.82 if method.startswith("dcgc") else 0.83}
                for method, ece in ECE.items()
                for split in range(2)
            ]
    cells.append(
        where | {"methods": {"ts": {"seconds": 1.5}}, "diagnostics": {"sensitivity": grid}}
    )
    results = {"format": 1, "kind": "sweep", "config": {}, "runs": runs, "cells": cells}
    (tmp_path / "results.json").write_text(json.dumps(results))
    return tmp_path


def test_calibration_sets_three_sources_side_by_side(script, folder):
    status, out, _ = script("calibration", "--results", folder)
    assert status == 0
    gain = 100 * (1 - 4.89 / 6.60 + 1 - 2.18 / 4.43) / 2
    for row in (
        "| ts | published | 6.60 | 4.43 |",
        "| ts | paper | 10.00 ± 0.00 † | 10.00 ± 0.00 ‡ |",
        "| dcgc+ts | paper | 6.00 ± 0.00 | 6.00 ± 0.00 ‡ |",
        "| ts | fair | 3.00 ± 0.00 | 3.00 ± 0.00 |",
        f"| published, these graphs | {gain:.1f} |",
        "| paper | 40.0 | 20.0 | – | – | 30.0 |",
        "| fair | 0.0 | 0.0 | – | – | 0.0 |",
        "| gcn | published | −0.22 | +0.49 |",
        "| gcn | fair | −1.00 ± 0.00 | −1.00 ± 0.00 |",
    ):
        assert row in out
    assert [path.name for path in folder.iterdir()] == ["results.json"]


def test_the_published_table_gives_nearly_the_published_headline(script, folder):
    lines = script("calibration", "--results", folder)[1].splitlines()
    (row,) = (line for line in lines if line.startswith("| published, all 8"))
    assert float(row.split("|")[-2]) == pytest.approx(36.4, abs=0.5)


def test_ablations_give_shares_only_of_a_real_gain(script, folder):
    out = script("ablations", "--results", folder)[1]
    assert "| paper | 30.0 | 10.0 | 40.0 | 75.0 | 25.0 |" in out
    assert "| fair | 0.0 | 0.0 | 0.0 | – | – |" in out


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("fitting_time", "| pubmed | gcn | paper | 1.50 |"),
        ("sensitivity", "| pubmed | gcn | paper | 2.00 | 7.00 | 3.00 | 6.00 |"),
        ("backbones", "| gcn | 83.00 ± 0.00 | 83.00 ± 0.00 |"),
    ],
)
def test_scripts_with_a_figure(script, folder, name, row):
    status, out, _ = script(name, "--results", folder, "--out", folder / "new")
    assert status == 0 and row in out
    assert "<svg" in (folder / "new" / f"{name}.svg").read_text("utf-8")
    assert (folder / "new" / "tables" / f"{name}-1.tex").exists()


def test_a_script_says_what_is_missing(script, folder):
    status, _, err = script("observations", "--results", folder)
    assert status == 2 and "--diagnostics observations" in err
    status, _, err = script("observations")
    assert status == 2 and "--out" in err


def test_a_script_runs_its_sweep_and_shows_the_same_from_its_file(script, tmp_path):
    options = "--dataset synthetic --model gcn --protocol fair --splits 1 --runs 1 --epochs 3"
    status, out, _ = script("observations", *options.split(), "--out", tmp_path)
    assert status == 0 and "| modified-h | fair |" in out
    assert out.count("Uses test labels") == 3
    assert script("observations", "--results", tmp_path)[1] == out
    assert (tmp_path / "report.html").exists()


def test_dropout_sets_the_two_protocols_side_by_side(script, folder):
    assert script("dropout", "--results", folder)[0] == 2
    file = folder / "results.json"
    file.write_text(file.read_text().replace('"fair"', '"paper-no-dropout"'))
    status, out, _ = script("dropout", "--results", folder)
    assert status == 0
    assert "| cora, gcn | on | 10.00 ± 0.00 † | 6.00 ± 0.00 | −4.00 ± 0.00 |" in out
    assert "| cora, gcn | off | 3.00 ± 0.00 | 3.00 ± 0.00 | +0.00 ± 0.00 |" in out
