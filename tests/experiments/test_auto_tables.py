import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "experiments" / "quality" / "auto.py"


def scores(nll, ece):
    return {"nll": nll, "ece": ece, "ece_floor": 0.01, "brier": 0.2, "accuracy": 0.8}


def test_tables_give_changes_worked_out_by_hand(tmp_path):
    runs, cells = [], []
    for dataset, nll in (("cora", 0.9), ("dblp", 0.7)):
        where = {"dataset": dataset, "model": "gcn", "protocol": "fair"}
        for method, own in (("ts", scores(1.0, 0.05)), ("auto", scores(nll, 0.02))):
            runs += [where | own | {"method": method, "split": s, "run": 0} for s in range(2)]
        ablation = {"variants": {"half": [scores(0.95, 0.03)] * 2}, "seconds": 1.0}
        cells.append(
            where
            | {"diagnostics": {"auto-ablation": ablation}, "training_seconds": {"backbone": 4}}
        )
    results = {"format": 1, "kind": "sweep", "config": {"models": ["gcn"]}}
    (tmp_path / "results.json").write_text(json.dumps(results | {"runs": runs, "cells": cells}))
    command = [sys.executable, SCRIPT, "--results", tmp_path]
    out = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert "| dblp (held out) | 1.000 | −30.0 ± 0.0 |" in out
    assert "| auto | −20.0 ± 0.0 | −75 ± 0 | +0.00 ± 0.00 | 1.0 | 1.0 |" in out
    assert "| half | −5.0 ± 0.0 | −50 ± 0 |" in out
    assert "| cora | 4.0 | 0.25 |" in out
