import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import dcgc_jax
from dcgc_jax.cli import main
from tests import tiny_sweep as tiny

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def dcgc_run(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder with the tiny graph, some of its arrays replaced."""
    monkeypatch.chdir(tmp_path)

    def run(*options, **changes):
        graph, labels = tiny.data().graph, tiny.data().labels
        edges = np.c_[graph.senders, graph.receivers]
        arrays = {"node_features": graph.nodes, "node_labels": labels, "edges": edges}
        np.savez("tiny.npz", **arrays | changes)
        Path("cut.npz").write_bytes(Path("tiny.npz").read_bytes()[:500])
        Path("text.npz").write_text("not an archive")
        usual = "--dataset tiny.npz --epochs 30 --shares 0.3,0.3,0.4 --methods uncalibrated,ts"
        with pytest.raises(SystemExit) as stop:
            main(["run", *usual.split(), *options])
        return stop.value.code, *capsys.readouterr()

    return run


def test_prints_the_table_of_the_results_that_it_writes(dcgc_run):
    status, out, err = dcgc_run("--splits", "3", "--runs", "2", "--out", "out")
    assert status == 0
    runs = json.loads(Path("out/results.json").read_text())["runs"]
    expected = [r["nll"] for r in tiny.reference()["runs"][:12]]
    assert [r["nll"] for r in runs] == pytest.approx(expected, rel=1e-4)
    ece = [100 * r["ece"] for r in runs if r["method"] == "ts"]
    assert f"{np.mean(ece):.2f} ± {np.std(ece, ddof=1):.2f}" in out
    assert "fair protocol" in out
    assert "Paired difference from ts ± 95% interval" in out
    assert "backbone training" in err
    assert "backbone training" not in out


def test_one_run_prints_no_spread(dcgc_run):
    status, out, _ = dcgc_run("--splits", "1", "--runs", "1")
    rows = [line for line in out.splitlines() if line.split()[:1] in (["ts"], ["uncalibrated"])]
    assert (status, len(rows)) == (0, 3)
    assert not any("±" in row or "nan" in row for row in rows)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--methods ts,tz", ["'tz'", "cagcn", "cs+ts", "dcgc+"]),
        ("--methods dcgc+cs+ts", ["'dcgc+cs+ts'"]),
        ("--model gnc", ["'gnc'", "gcn", "tagcn"]),
        ("--protocol fare", ["'fare'", "fair, paper"]),
        ("--recipe x", ["'x'", "citation"]),
        ("--memory 0.01", ["tiny", "needs about", "--memory"]),
        ("--cache-dir text.npz", ["--cache-dir", "text.npz"]),
        ("--processes 2", ["--coordinator", "together"]),
        ("--coordinator here --processes 2 --process-id 0", ["HOST:PORT", "'here'"]),
        ("--batching x", ["'x'", "vmap"]),
        ("--edge-fit test", ["'test'", "train, val"]),
        ("--dataset corra", ["corra", "citeseer"]),
        ("--dataset missing.npz", ["missing.npz"]),
        ("--dataset cut.npz", ["cut.npz"]),
        ("--dataset text.npz", ["text.npz"]),
        ("--shares 0.5,0.001,0.499", ["validation part is empty"]),
        ("--shares half", ["--shares", "'half'"]),
        ("--stored-split", ["no stored split"]),
        ("--splits 0", ["splits", "0"]),
        ("--seed -1", ["seed", "-1"]),
        ("--hidden-dropout 1", ["hidden_dropout", "1.0"]),
        ("--learning-rate nan", ["learning_rate", "nan"]),
        ("--out text.npz", ["text.npz"]),
    ],
)
def test_bad_options_exit_with_status_2(dcgc_run, options, words):
    status, out, err = dcgc_run(*options.split())
    assert (status, out) == (2, "")
    assert err.splitlines()[-1].startswith("error: ")
    assert [word for word in words if word not in err] == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"node_features": np.full((100, 5), np.nan)}, "features[0, 0] is nan"),
        ({"edges": [[0, 100]]}, "100"),
        ({"node_labels": np.zeros(100)}, "two classes"),
    ],
)
def test_bad_data_exit_with_status_2(dcgc_run, change, words):
    status, out, err = dcgc_run(**change)
    assert (status, out) == (2, "")
    assert "tiny.npz" in err
    assert words in err


def python(*args):
    return subprocess.run([sys.executable, *args], cwd=ROOT, capture_output=True, text=True)


def test_the_script_shows_no_traceback():
    done = python("experiments/main.py", "--model", "gnc")
    assert (done.returncode, done.stdout) == (2, "")
    assert "unknown model" in done.stderr
    assert "Traceback" not in done.stderr


PROCESS = """
import os, signal, sys, jax, scipy.linalg, threadpoolctl

def state():
    blas = {own["filepath"]: own["num_threads"] for own in threadpoolctl.threadpool_info()}
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return dict(jax.config.values), dict(os.environ), handlers, signal.set_wakeup_fd(-1), blas

users = jax.jit(lambda x: x + 1)
users(0)
before = state()
from dcgc_jax import *
assert not {"matplotlib", "torch"} & set(sys.modules)
from dcgc_jax.benchmark import run_benchmark
import dcgc_jax
from dcgc_jax.cli import main
from tests import tiny_sweep
from tests.benchmark.rings import SMALL, rings

tiny_sweep.sweep(methods="ts", splits=1, progress=True)
run_benchmark(rings(), "mlp", methods="ts", epochs=1, progress=True, **SMALL)
try:
    main(["run", "--model", "gnc", "--cache-dir", sys.argv[1]])
except SystemExit:
    settings, *others = state()
assert before[0].items() <= settings.items()
assert tuple(others) == before[1:]
assert users._cache_size() == 1
"""


def test_imports_and_calls_leave_the_process_as_they_found_it(tmp_path):
    done = python("-c", PROCESS, tmp_path)
    assert done.returncode == 0, done.stderr


def test_every_public_name_and_subpackage_loads_on_first_use():
    assert dcgc_jax.ece is dcgc_jax.__getattr__("metrics").ece
    assert all(getattr(dcgc_jax, name) for name in dcgc_jax.__all__)
    assert set(dcgc_jax.__all__) <= set(dir(dcgc_jax))
    assert not hasattr(dcgc_jax, "absent")


def test_an_interrupt_in_the_callers_process_exits_with_130(dcgc_run, monkeypatch):
    monkeypatch.setattr("dcgc_jax.cli.run.run_sweep", Mock(side_effect=KeyboardInterrupt))
    status, _, err = dcgc_run()
    assert (status, err.split(";")[0]) == (130, "interrupted")


@pytest.mark.parametrize(
    "command",
    [
        "run --out out",
        "benchmark --task pattern --scale 0.002 --out out",
        "report out",
        "calibrate --edges e --logits z --labels y --out out",
        "apply --calibrator c --edges e --logits z --out out",
    ],
)
def test_every_command_says_that_a_results_file_is_truncated(
    tmp_path, monkeypatch, capsys, command
):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    Path("out/results.json").write_text(cut := '{"format": 1, "kind": "sweep", "runs": [{"ece": 0.')
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    assert stop.value.code == 2
    assert "results.json: damaged: it is truncated" in capsys.readouterr().err
    assert Path("out/results.json").read_text() == cut


def test_cora_reaches_the_published_accuracy_and_ts_helps(real_data, tmp_path):
    """In a process of its own, with fully optimised programs."""
    options = ["--dataset", "cora", "--methods", "uncalibrated,ts", "--runs", "1"]
    command = [sys.executable, "-m", "dcgc_jax", "run", *options, "--data-dir", real_data]
    env = os.environ | {"XLA_FLAGS": ""}
    subprocess.run([*command, "--out", tmp_path], cwd=ROOT, env=env, check=True)
    runs = json.loads((tmp_path / "results.json").read_text())["runs"]

    def mean(metric, method):
        return np.mean([record[metric] for record in runs if record["method"] == method])

    assert mean("accuracy", "ts") == pytest.approx(0.8284, abs=0.015)
    assert mean("ece", "ts") < 0.06  # 4.2% over many splits, and ± 0.7 for the mean of five
    assert mean("ece", "uncalibrated") > 0.1
