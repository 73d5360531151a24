import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dcgc_jax.benchmark.task import GraphSet, Split, Task
from dcgc_jax.benchmark.tasks import fingerprint, load_task, register_task, task_names
from dcgc_jax.errors import InputError

# Graph i has two nodes, both with the feature i, and an edge with the feature i.
GRAPHS = GraphSet(
    n_node=[2] * 100,
    n_edge=[1] * 100,
    nodes=np.repeat(np.arange(100), 2),
    senders=[0] * 100,
    receivers=[1] * 100,
    labels=np.arange(100) % 2,
    edges=np.arange(100),
)
TASK = Task("mine", "graph", GRAPHS, (Split(*np.split(np.arange(100), [60, 80])),), 2)


def test_a_registered_task_is_checked_and_shrunk():
    register_task("Pairs", lambda: TASK)
    assert task_names()[-1] == "pairs"
    task = load_task("PAIRS", scale=0.5)
    graphs = task.graphs
    assert (task.name, task.scale, graphs.nodes.dtype) == ("pairs", 0.5, np.float32)
    kept = graphs.edges[:, 0]
    assert (graphs.nodes[::2, 0] == kept).all() and (graphs.labels == kept % 2).all()
    for part, whole in zip(task.splits[0], TASK.splits[0], strict=True):
        assert set(kept[part]) <= set(whole)
        assert np.bincount(graphs.labels[part]).tolist() == [len(whole) / 4] * 2


def test_no_scale_takes_a_class_from_a_part(caplog):
    task = load_task(TASK, scale=1e-6)
    assert [sorted(task.graphs.labels[part]) for part in task.splits[0]] == [[0, 1]] * 3
    assert "keeps 6 of 100 graphs" in caplog.text


def test_the_fingerprint_follows_the_data_and_not_the_name():
    flipped = replace(TASK, graphs=GRAPHS._replace(labels=1 - GRAPHS.labels))
    first, renamed, other = (
        fingerprint(load_task(task)) for task in (TASK, replace(TASK, name="other"), flipped)
    )
    assert first == renamed != other


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"level": "pair"}, "level: expected one of node, graph, edge"),
        ({"level": "node"}, r"labels \(one per node\): expected shape \[200\]"),
        ({"metric": "mae"}, "mae allows at most 1"),
        ({"settings": "imagenet"}, "settings: expected one of"),
        ({"node_codes": (50,)}, "nodes, column 0: entry 100 is 50"),
        ({"splits": (Split([0], [1], []),)}, r"splits\[0\].test is empty"),
        ({"splits": (Split([0], [1], [1]),)}, "graph 1 is listed more than once"),
        ({"graphs": GRAPHS._replace(receivers=np.arange(100))}, "count nodes from 0 within each"),
        ({"graphs": GRAPHS._replace(nodes=np.full(200, np.inf))}, "expected a finite"),
        ({"graphs": GRAPHS._replace(labels=[2] * 100)}, "entry 0 is 2"),
        ({"graphs": GRAPHS._replace(labels=[-1] * 100)}, "train holds no known label"),
        ({"graphs": GRAPHS._replace(posterior=np.ones((100, 2)))}, "not a probability"),
    ],
)
def test_an_inconsistent_task_is_refused(changes, message):
    with pytest.raises(InputError, match=f"task mine: .*{message}"):
        load_task(replace(TASK, **changes))


@pytest.mark.parametrize("scale", [0, -1, 1.5, float("nan"), "0.5", True])
def test_a_bad_scale_is_refused(scale):
    with pytest.raises(InputError, match="scale: expected a number above 0"):
        load_task("cluster", scale=scale)


def test_bad_names_and_paths(tmp_path):
    (tmp_path / "train.pickle").touch()
    (tmp_path / "empty").mkdir()
    for given, message in [
        ("clustr", "did you mean cluster"),
        ("", "unknown task ''"),
        (None, "expected a name or a path"),
        (tmp_path / "absent.zip", "no such file"),
        (tmp_path / "empty", "found no task"),
        (tmp_path / "train.pickle", "give the path of its folder"),
    ]:
        with pytest.raises(InputError, match=message):
            load_task(given)


def test_bad_registrations():
    for name, function, message in [
        ("cora", lambda: TASK, "built-in"),
        ("a/b", lambda: TASK, "expected letters"),
        ("mine", TASK, "got a Task"),
    ]:
        with pytest.raises(InputError, match=message):
            register_task(name, function)
    register_task("mine", lambda: None)
    with pytest.raises(InputError, match="returned a NoneType"):
        load_task("mine")


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[3] / "docs/research/tasks.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"## Your own task.*?```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert len(names["task"].graphs.labels) == 100
