import shutil
import zipfile

import numpy as np
import pytest

from dcgc_jax.benchmark.tasks import fingerprint, load_task, tu
from dcgc_jax.data import download
from dcgc_jax.errors import InputError

# Twelve paths of three nodes.
PAIRS = [(3 * g + i, 3 * g + j) for g in range(12) for i, j in ((1, 2), (2, 1), (2, 3), (3, 2))]
TOY = {
    "A": "".join(f"{i}, {j}\n" for i, j in PAIRS),
    "graph_indicator": "".join(f"{g}\n" * 3 for g in range(1, 13)),
    "graph_labels": "-1\n1\n" * 6,
}


@pytest.fixture
def toy(tmp_path, write):
    def toy(**changes):
        texts = {f"TOY_{kind}.txt": text for kind, text in (TOY | changes).items()}
        return write(tmp_path / "TOY", texts)

    return toy


def test_features_are_attributes_or_else_labels_or_else_degrees(toy, unpack):
    task = load_task(toy())
    nodes, ends, _, _ = unpack(task)[5]
    assert nodes.tolist() == [[1, 0], [0, 1], [1, 0]]
    assert ends.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert task.graphs.labels.tolist() == [0, 1] * 6
    assert (task.name, task.settings, task.n_output) == ("toy", "enzymes", 2)

    task = load_task(toy(node_labels="7\n3\n5\n" * 12, edge_labels="4\n4\n9\n9\n" * 12))
    nodes, _, edges, _ = unpack(task)[5]
    assert nodes.tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    assert (edges.tolist(), task.edge_codes) == ([[0], [0], [1], [1]], (2,))

    task = load_task(toy(node_attributes="".join(f"{i}, -.5\n" for i in range(36))))
    assert unpack(task)[5][0].tolist() == [[15, -0.5], [16, -0.5], [17, -0.5]]


def test_nodes_need_not_be_sorted_by_graph(toy, unpack):
    path = toy(
        A="".join(f"{g}, {g + 24}\n" for g in range(1, 13)),
        graph_indicator="".join(f"{g}\n" for g in range(1, 13)) * 3,
        node_attributes="".join(f"{i}\n" for i in range(1, 37)),
    )
    nodes, ends, _, _ = unpack(load_task(path))[1]
    assert (nodes.tolist(), ends.tolist()) == ([[2], [14], [26]], [[0, 2], [2, 0]])


def test_a_folder_an_archive_and_a_name_agree(toy, tmp_path):
    folder = toy()
    archive = shutil.make_archive(tmp_path / "data/tu/TOY", "zip", tmp_path, "TOY")
    shutil.copytree(folder, tmp_path / "pyg/TOY/raw")
    tasks = [load_task(folder), load_task(archive)]
    tasks += [load_task("toy", data_dir=tmp_path / root) for root in ("data", "pyg")]
    assert len(set(map(fingerprint, tasks))) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": None}, r"incomplete; missing TOY_A\.txt"),
        ({"A": ""}, "holds no edges"),
        ({"A": "1, 2\n\n2, 37\n"}, r"A\.txt, line 3: node 37 is not in 1 to 36"),
        ({"A": "0, 1\n"}, "line 1: node 0 is not in 1 to 36"),
        ({"A": "1, 2\n3, 4\n"}, "line 2: the edge joins graphs 1 and 2"),
        ({"A": "1, 2\n2\n"}, "line 2: expected 2 values, got 1"),
        ({"A": "from, to\n1, 2\n"}, "line 1: expected a number, got 'from'"),
        ({"A": "1, 2\n2, 1\n2, 3\n"}, "line 3: .*cut off"),
        ({"graph_labels": "0\n1\n" * 5}, r"indicator\.txt, line 31: graph 11 is not in 1 to 10"),
        ({"graph_labels": "0\n1\n" * 7}, "no node is in graph 13"),
        ({"graph_labels": "0\n1.5\n" * 6}, r"line 2: class 1\.5 is not a whole number"),
        ({"graph_labels": "1\n" * 12}, "two classes are needed"),
        ({"node_labels": "1\n" * 35}, "ends after 35 rows; expected 36"),
        ({"node_attributes": "1\n" * 35 + "nan\n"}, "line 36: .*got NaN"),
        ({"edge_labels": "1\n" * 49}, "line 49: expected 48 rows"),
    ],
)
def test_inconsistent_files_are_refused(toy, changes, message):
    with pytest.raises(InputError, match=message):
        load_task(toy(**changes))


def test_a_damaged_archive_is_refused_or_read_unchanged(toy, tmp_path):
    expected, path = fingerprint(load_task(toy())), tmp_path / "TOY.zip"
    shutil.make_archive(tmp_path / "TOY", "zip", tmp_path / "TOY")
    data = path.read_bytes()
    for size in (0, 10, len(data) // 2, len(data) - 5):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match=r"TOY\.zip: cut off, damaged"):
            load_task(path)
    for at in range(len(data)):
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x88]) + data[at + 1 :])
        try:
            assert fingerprint(load_task(path)) == expected
        except InputError as error:
            assert "TOY.zip" in str(error)


def test_only_a_sound_download_enters_the_cache(toy, tmp_path, cache, monkeypatch):
    archive = shutil.make_archive(tmp_path / "TOY", "zip", toy())
    source = tmp_path / "TOY/TOY_A.txt"

    def fetch(url, files, folder):
        assert (url, files) == (tu.URL, ["Toy.zip"])
        shutil.copy(source, folder / "Toy.zip")

    monkeypatch.setattr(download, "from_url", fetch)
    with pytest.raises(InputError, match=r"could not be downloaded.*Toy\.zip from .* in .*tu$"):
        load_task("tu:Toy")
    assert not list(cache.iterdir())
    source = archive
    assert fingerprint(load_task("tu:Toy")) == fingerprint(load_task("toy"))


@pytest.mark.parametrize(
    ("name", "n_graph", "nodes", "n_pair", "n_class"),
    [
        ("ENZYMES", 600, (19580, 18), 37282, 6),
        ("proteins", 1113, (43471, 1), 81044, 2),
        ("mutag", 188, (3371, 7), 3721, 2),
    ],
)
def test_real_sets_and_their_folds(real_data, name, n_graph, nodes, n_pair, n_class):
    task = load_task(name, data_dir=real_data)
    graphs = task.graphs
    assert (graphs.nodes.shape, len(graphs.senders), task.n_output) == (nodes, 2 * n_pair, n_class)
    assert sorted(np.concatenate([fold.test for fold in task.splits])) == list(range(n_graph))
    assert len(task.splits) == 10
    for fold in task.splits:
        assert sorted(np.concatenate(fold)) == list(range(n_graph))
        for part in (fold.val, fold.test):
            surplus = np.bincount(graphs.labels[part]) - np.bincount(graphs.labels) / 10
            assert np.abs(surplus).max() < 1


def test_edges_that_stop_early_are_doubted(toy, caplog):
    load_task(toy(A="".join(f"{i}, {j}\n" for i, j in PAIRS[:20])))
    assert "the last 7 graphs have no edges" in caplog.text


@pytest.mark.parametrize("header", ["find", "rfind"])
def test_an_archive_with_an_undecodable_name(tmp_path, header):
    with zipfile.ZipFile(path := tmp_path / "toy.zip", "w") as archive:
        for kind, text in TOY.items():
            archive.writestr(f"é/TOY_{kind}.txt", text)
    content = bytearray(path.read_bytes())
    content[getattr(content, header)("é/TOY".encode())] = 0xFF
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"toy\.zip.*damaged"):
        load_task(path)


@pytest.mark.parametrize("place", ["TOY", "."])
def test_stored_folds_replace_ours(toy, tmp_path, place):
    folder, lines = toy(), {"train": "0,1,2,3\n8,9,2", "val": "4,5\n0,1", "test": "6,7\n11,10"}
    for part, text in lines.items():
        (tmp_path / place / f"TOY_{part}.index").write_text(text + "\n")
    task = load_task(folder)
    assert [[part.tolist() for part in split] for split in task.splits] == [
        [[0, 1, 2, 3], [4, 5], [6, 7]],
        [[8, 9, 2], [0, 1], [11, 10]],
    ]
    assert "stored folds" in task.source
    file = tmp_path / place / "TOY_val.index"
    faults = {"4,5": "a line per fold", "4\n12": "line 2: .* 0 to 11", "4\n9": "more than once"}
    for text, message in faults.items():
        file.write_text(text)
        with pytest.raises(InputError, match=message):
            load_task(folder)
    file.unlink()
    with pytest.raises(InputError, match=r"missing TOY_val\.index"):
        load_task(folder)
