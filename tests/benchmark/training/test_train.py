import os
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from dcgc_jax import InputError
from dcgc_jax.benchmark.models import build_model
from dcgc_jax.benchmark.settings import Schedule, default_schedule
from dcgc_jax.benchmark.task import Split
from dcgc_jax.benchmark.tasks.graphsets import take
from dcgc_jax.benchmark.training import Epoch, Run, loop, train
from dcgc_jax.benchmark.training.epochs import Trainer
from dcgc_jax.benchmark.training.state import next_rate
from dcgc_jax.benchmark.training.steps import loss_terms
from tests.benchmark.models.oracle import Oracle
from tests.benchmark.tiny_tasks import rows_of, tiny_task

SCHEDULE = Schedule(batch_size=4, rate=0.03, epochs=6)
RUNS = [Run(7, 0), Run(7, 1)]


def make_task():
    """A node's class is the sign of its neighbours' sum. The folds take 4 and 3 steps."""
    order = np.arange(20)
    splits = Split(*np.split(order, [14, 18])), Split(*np.split(np.roll(order, 2)[::-1], [11, 16]))
    task = tiny_task("node", sizes=(9, 10, 11, 12) * 5, splits=splits, n_output=2)
    network = build_model("gcn", task, width=8, depth=1)
    links = Oracle(task, network, {"params": {}, "batch_stats": {}}).links
    labels = (links @ task.graphs.nodes[:, 0] > 0).astype(np.int32)
    return replace(task, graphs=task.graphs._replace(labels=labels)), network


TASK, NETWORK = make_task()


@pytest.fixture(scope="module")
def straight():
    return [train(TASK, NETWORK, SCHEDULE, [run])[0] for run in RUNS]


def assert_same(found, expected):
    jax.tree.map(np.testing.assert_array_equal, found.variables, expected.variables)
    assert [x[:3] for x in found.history] == [x[:3] for x in expected.history]


def test_learns_and_reports_the_final_weights_validation_loss(monkeypatch):
    monkeypatch.setattr(Trainer, "settled", lambda _, running: running.now)
    (trained,) = train(TASK, NETWORK, SCHEDULE, RUNS[:1])
    rows = rows_of(TASK.graphs.n_node, TASK.splits[0].val)
    logs = log_softmax(Oracle(TASK, NETWORK, trained.variables)(), axis=1)
    loss = -logs[rows, TASK.graphs.labels[rows]].mean()
    assert trained.history[-1].val_loss == pytest.approx(loss, rel=1e-4)
    assert trained.history[-1].train_loss < 0.7 * trained.history[0].train_loss
    assert trained.epochs == 6 and trained.seconds_per_epoch > 0


def test_the_final_statistics_are_those_of_the_final_weights(straight):
    trained = straight[0]
    cuts = np.random.default_rng([*trained.run, trained.epochs]).permutation(14)
    expected = 0
    for graphs in np.split(cuts, [4, 8, 12]):
        batch = replace(TASK, graphs=take(TASK.graphs, "node", np.isin(np.arange(20), graphs)))
        oracle = Oracle(batch, NETWORK, trained.variables, train=True)
        oracle()
        expected += np.array(oracle.seen["layer_0", "norm"]) * len(graphs) / 14
    stats = trained.variables["batch_stats"]["layer_0"]["norm"]
    np.testing.assert_allclose([stats["mean"], stats["var"]], expected, rtol=1e-3, atol=1e-6)


def test_test_labels_are_not_read(straight):
    labels = TASK.graphs.labels.copy()
    labels[rows_of(TASK.graphs.n_node, TASK.splits[0].test)] ^= 1
    task = replace(TASK, graphs=TASK.graphs._replace(labels=labels))
    assert_same(train(task, NETWORK, SCHEDULE, RUNS[:1])[0], straight[0])


def test_threads_give_the_same_and_pass_on_an_error(straight, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    for found, expected in zip(train(TASK, NETWORK, SCHEDULE, RUNS), straight, strict=True):
        assert_same(found, expected)
    with pytest.raises(ZeroDivisionError):
        train(TASK, NETWORK, SCHEDULE, RUNS, progress=lambda run, *_: 1 / (run.fold - 1))


def test_vmap_trains_folds_of_different_lengths_as_if_alone(straight):
    together = train(TASK, NETWORK, SCHEDULE, RUNS, batching="vmap")
    for found, expected in zip(together, straight, strict=True):
        losses = [[epoch.train_loss for epoch in x.history] for x in (found, expected)]
        np.testing.assert_allclose(*losses, rtol=1e-3)


def test_resumes_from_what_a_kill_leaves(straight, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY", 0)
    seen = []

    def copy(run, history, finished):
        if len(history) == 2:
            shutil.copytree(tmp_path / "live", tmp_path / "left")

    def note(run, history, finished):
        seen.append((len(history), finished))

    train(TASK, NETWORK, SCHEDULE, RUNS[:1], checkpoints=tmp_path / "live", progress=copy)
    for _ in range(2):
        found = train(
            TASK, NETWORK, SCHEDULE, RUNS[:1], checkpoints=tmp_path / "left", progress=note
        )
        assert_same(found[0], straight[0])
    assert seen == [(3, False), (4, False), (5, False), (6, True), (6, True)]


def test_checkpoints_go_on_to_a_higher_cap_and_refuse_anything_else(straight, tmp_path):
    def again(task=TASK, **changes):
        return train(task, NETWORK, replace(SCHEDULE, **changes), RUNS[:1], checkpoints=tmp_path)[0]

    again(epochs=2)
    assert_same(again(), straight[0])
    with pytest.raises(InputError, match="more than the cap of 2"):
        again(epochs=2)
    with pytest.raises(InputError, match="other data, model or schedule"):
        again(rate=0.1)
    with pytest.raises(InputError, match="other data, model or schedule"):
        again(replace(TASK, splits=TASK.splits[::-1]))
    file = tmp_path / "seed-7-fold-0.npz"
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"seed-7-fold-0\.npz.*delete it"):
        again()


@pytest.mark.parametrize(
    ("runs", "changes", "message"),
    [
        ([Run(-1)], {}, "seed"),
        ([Run(0, 2)], {}, "fold: task tiny has 0 to 1"),
        ([Run(0), Run(0)], {}, "twice"),
        ([Run(0)], {"epochs": 0}, "epochs"),
        ([Run(0)], {"rate": 0.0}, "rate"),
        ([Run(0)], {"rate": 1e30}, "training loss is (nan|inf) in epoch 1"),
    ],
)
def test_bad_settings(runs, changes, message):
    with pytest.raises(InputError, match=message):
        train(TASK, NETWORK, replace(SCHEDULE, **changes), runs)


def test_plateau_schedule():
    def rate(*losses):
        return next_rate(Schedule(), [Epoch(0, loss, 0, 0) for loss in losses])

    assert rate(*[1] * 6) == 1e-3
    assert rate(*[1] * 7) == rate(*[1] * 6, 0.99995) == rate(*[1] * 12) == 5e-4
    assert rate(*[1] * 6, 0.9998, *[1] * 5) == 1e-3
    assert rate(*[1] * 42) == 1e-3 / 64
    assert rate(*[1] * 43) is None
    tu = default_schedule(replace(TASK, settings="dd"), "diffpool")
    assert (tu.batch_size, tu.rate, tu.patience, tu.floor) == (10, 5e-4, 25, 1e-6)


def test_losses_skip_unknown_labels():
    terms = jax.jit(loss_terms, static_argnums=0)
    outputs, labels = np.random.default_rng(0).normal(size=(5, 3)), np.array([0, 0, 0, 1, -1])
    losses, weights = -log_softmax(outputs, axis=1)[range(4), labels[:4]], [0.25, 0.25, 0.25, 0.75]
    np.testing.assert_allclose(
        terms("balanced_accuracy", outputs, labels), [losses @ weights, 1.5], 1e-5
    )
    outputs, targets = np.array([[1.0], [5], [2]]), np.array([4, np.nan, 1])
    assert terms("mae", outputs, targets).tolist() == [4, 2]
    assert terms("rmse", outputs, targets).tolist() == [10, 2]


@pytest.mark.parametrize(("train_loss", "n_bad"), [(0.9, 21), (0.5, 6)])
def test_on_reduced_data_the_patience_counts_steps_unless_the_model_overfits(train_loss, n_bad):
    schedule, history = Schedule(patience=5, share=0.25), [Epoch(train_loss, 1.0, 1e-3, 1.0)]
    assert next_rate(schedule, history * n_bad) == 1e-3
    assert next_rate(schedule, history * (n_bad + 1)) == 5e-4
