import logging

import numpy as np
import pytest

from dcgc_jax.data import load_dataset, stored_splits
from dcgc_jax.errors import InputError


@pytest.mark.parametrize(
    ("name", "shape", "n_pair", "n_class", "homophily", "unlabelled", "recipe"),
    [
        ("cora", (2708, 1433), 5278, 7, 0.810, 0, "citation"),
        ("citeseer", (3327, 3703), 4552, 6, 0.738, 15, "citation"),
        ("pubmed", (19717, 500), 44324, 3, 0.802, 0, "citation"),
        ("photo", (7650, 745), 119081, 8, 0.827, 0, None),
        ("computers", (13752, 767), 245861, 10, 0.777, 0, None),
        ("dblp", (17716, 1639), 52867, 4, 0.828, 0, "citation"),
        ("chameleon", (890, 2325), 8854, 5, 0.236, 0, None),
        ("minesweeper", (10000, 7), 39402, 2, 0.683, 0, None),
        ("formats/cora.npz", (2708, 1433), 5278, 7, 0.810, 0, None),
        ("formats/cora_linqs.zip", (2708, 1433), 5278, 7, 0.810, 0, None),
    ],
)
def test_real_sets(real_data, name, shape, n_pair, n_class, homophily, unlabelled, recipe):
    data = load_dataset(real_data / name if "/" in name else name, data_dir=real_data)
    ends = data.labels[np.array([data.graph.senders, data.graph.receivers])]
    assert (data.graph.nodes.shape, ends.shape[1]) == (shape, 2 * n_pair)
    assert (len(data.class_names), (data.labels < 0).sum()) == (n_class, unlabelled)
    assert np.mean(np.equal(*ends[:, ends.min(axis=0) >= 0])) == pytest.approx(homophily, abs=6e-4)
    assert data.recipe == recipe


def test_coras_usual_split(real_data):
    splits = stored_splits(load_dataset("cora", data_dir=real_data), 1)
    assert [part.sum() for part in splits] == [140, 500, 1000]


@pytest.mark.parametrize("name", ["corra", ""])
def test_unknown_name_lists_the_valid_ones(name):
    with pytest.raises(InputError, match=r"unknown data set.*cora, citeseer.*reddit, synthetic"):
        load_dataset(name)


def test_look_up_order(tmp_path, cache, monkeypatch, write_planetoid, caplog):
    caplog.set_level(logging.INFO, "dcgc_jax")
    cached = write_planetoid(cache / "cora")
    assert load_dataset("CORA").source == str(cached)
    monkeypatch.setenv("DCGC_DATA", str(tmp_path / "env"))
    from_env = write_planetoid(tmp_path / "env" / "cora")
    assert load_dataset("cora").source == str(from_env)
    given = write_planetoid(tmp_path / "given" / "cora")
    assert load_dataset("cora", data_dir=given.parent).source == str(given)
    assert str(given) in caplog.text
    assert load_dataset("cora", data_dir=tmp_path / "absent").source == str(from_env)


def test_pyg_folders(tmp_path, write_planetoid, write_benchmark):
    write_planetoid(tmp_path / "PubMed" / "raw", "pubmed")
    write_benchmark(tmp_path / "Photo" / "raw" / "amazon_electronics_photo.npz")
    write_benchmark(tmp_path / "cora" / "raw" / "cora.npz")
    for name, recipe in [("pubmed", "citation"), ("photo", None), ("corafull", "citation")]:
        data = load_dataset(name, data_dir=tmp_path)
        assert (data.name, data.recipe) == (name, recipe)


def test_a_users_incomplete_folder_is_reported_not_replaced(tmp_path, write_planetoid):
    (write_planetoid(tmp_path / "cora") / "ind.cora.graph").unlink()
    with pytest.raises(InputError, match=r"missing ind\.cora\.graph"):
        load_dataset("cora", data_dir=tmp_path)


def test_fingerprint_follows_content_not_place(tmp_path, write_benchmark):
    changes = [
        {},
        {"labels": np.array([1, 1, 1, 0])},
        {"attr_data": np.array([2, 2, 3.0])},
        {"adj_indices": np.array([3, 2, 1, 3])},
        {},
    ]
    prints = [
        load_dataset(write_benchmark(tmp_path / f"{i}.npz", **change)).fingerprint
        for i, change in enumerate(changes)
    ]
    assert prints[0] == prints[-1]
    assert len(set(prints)) == 4


def test_paths_without_a_data_set(tmp_path, write_benchmark):
    with pytest.raises(InputError, match=r"absent\.npz: no such file"):
        load_dataset(tmp_path / "absent.npz")
    with pytest.raises(InputError, match="found no data set"):
        load_dataset(tmp_path)
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(InputError, match=r"notes\.txt: not a supported"):
        load_dataset(tmp_path / "notes.txt")
    with pytest.raises(InputError, match="a file, not a folder"):
        load_dataset("cora", data_dir=tmp_path / "notes.txt")
    write_benchmark(tmp_path / "a.npz")
    write_benchmark(tmp_path / "b.npz")
    with pytest.raises(InputError, match=r"several data sets.*a\.npz, b\.npz"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(("name", "file"), [("dblp", "dblp.npz"), ("corafull", "cora.npz")])
def test_named_word_weights_become_flags(tmp_path, write_benchmark, name, file):
    path = write_benchmark(tmp_path / name / file, attr_data=np.array([0.25, 0, 3]))
    named, by_path = load_dataset(name, data_dir=tmp_path), load_dataset(path)
    np.testing.assert_array_equal(named.graph.nodes, np.eye(4, 3) * [1, 0, 1])
    np.testing.assert_array_equal(by_path.graph.nodes, np.eye(4, 3) * [0.25, 0, 3])
