import shutil

import pytest

from dcgc_jax.benchmark.tasks import fingerprint, load_task
from dcgc_jax.errors import InputError

TOY = {
    "raw/num-node-list": "2\n1\n3\n2\n",
    "raw/num-edge-list": "1\n0\n2\n1\n",
    "raw/edge": "0,1\n0,2\n2,1\n1,0\n",
    "raw/node-feat": "".join(f"{i}.5,1\n" for i in range(8)),
    "raw/edge-feat": "10\n11\n12\n13\n",
    "raw/graph-label": "0\n1\n0\n1\n",
    "split/size/train": "1\n",
    "split/size/valid": "0\n",
    "split/size/test": "3\n2\n",
}


@pytest.fixture
def toy(tmp_path, write):
    def toy(changes=None, ending=".csv.gz"):
        texts = {name + ending: text for name, text in (TOY | (changes or {})).items()}
        return write(tmp_path / "ogbg_toy", texts)

    return toy


@pytest.mark.parametrize("ending", [".csv.gz", ".csv"])
def test_edges_and_their_features_go_both_ways(toy, unpack, ending):
    task = load_task(toy(ending=ending))
    nodes, ends, edges, _ = unpack(task)[2]
    assert nodes[:, 0].tolist() == [3.5, 4.5, 5.5]
    assert ends.tolist() == [[0, 2], [1, 2], [2, 0], [2, 1]]
    assert edges[:, 0].tolist() == [11, 12, 11, 12]
    assert [part.tolist() for part in task.splits[0]] == [[1], [0], [3, 2]]
    assert (task.name, task.metric, task.node_codes) == ("toy", "roc_auc", ())


def test_names_and_archives(toy, tmp_path):
    expected = fingerprint(load_task(toy()))
    shutil.make_archive(tmp_path / "zipped/ogbg-toy", "zip", tmp_path, "ogbg_toy")
    for root in (tmp_path, tmp_path / "zipped"):
        for name in ("toy", "ogbg-toy", "OGBG_toy"):
            assert fingerprint(load_task(name, data_dir=root)) == expected
    with pytest.raises(InputError, match=r"ogbg-molbace is not in .*put raw/ and split/ in"):
        load_task("molbace", data_dir=tmp_path)


@pytest.mark.parametrize(
    ("labels", "metric", "n_output"),
    [("0\n1\n2\n1\n", "accuracy", 3), ("0\n1\n.5\n1\n", "rmse", 1)],
)
def test_the_labels_decide_the_metric(toy, labels, metric, n_output):
    task = load_task(toy({"raw/graph-label": labels}))
    assert (task.metric, task.n_output) == (metric, n_output)
    assert task.graphs.labels.tolist() == list(map(float, labels.split()))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("raw/edge", None, r"missing raw/edge\.csv\.gz"),
        ("raw/edge", "0,1\n0,2\n2,1\n", "ends after 3 rows; expected 4 rows, the sum of num-edge"),
        ("raw/edge", "0,1\n0,2\n2,1\n2,0\n", "line 4: graph 3 has 2 nodes"),
        ("raw/num-node-list", "", "expected 1 to"),
        ("raw/num-node-list", "2\n0\n3\n2\n", "line 2: count 0 is not in 1 to"),
        ("raw/node-feat", "1\n" * 9, "line 9: expected 8 rows"),
        ("raw/graph-label", "0,1\n" * 4, "2 targets per graph are not supported"),
        ("raw/graph-label", "0,,1\n" * 4, "3 targets per graph are not supported"),
        ("raw/graph-label", "0\n1\n1\n1\n", "one class, so roc_auc is undefined"),
        ("split/size/valid", None, r"missing split/size/valid\.csv\.gz"),
        ("split/size/valid", "4\n", "line 1: graph 4 is not in 0 to 3"),
        ("split/size/valid", "2\n", "graph 2 is listed more than once"),
        ("split/time/valid", "2\n", r"several splits \(size, time\)"),
    ],
)
def test_inconsistent_files_are_refused(toy, name, text, message):
    with pytest.raises(InputError, match=message):
        load_task(toy({name: text}))


def test_a_cut_off_file_is_named(toy):
    file = toy() / "raw/node-feat.csv.gz"
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(InputError, match=r"node-feat\.csv\.gz: cut off"):
        load_task(file.parents[1])


@pytest.mark.parametrize(
    ("name", "sizes", "n_node", "n_pair", "metric"),
    [
        ("molbace", [1210, 151, 152], 51577, 55768, "roc_auc"),
        ("molesol", [902, 113, 113], 14991, 15428, "rmse"),
    ],
)
def test_real_molecules(real_data, name, sizes, n_node, n_pair, metric):
    task = load_task(name, data_dir=real_data)
    assert [len(part) for part in task.splits[0]] == sizes
    assert (task.graphs.nodes.shape, task.graphs.edges.shape) == ((n_node, 9), (2 * n_pair, 3))
    assert (task.metric, len(task.node_codes), len(task.edge_codes)) == (metric, 9, 3)


def test_one_atom_code_out_of_range_is_named(toy, caplog):
    rows = [f"{999 if i == 2 else 5}{',0' * 8}\n" for i in range(8)]
    assert load_task(toy({"raw/node-feat": "".join(rows)})).node_codes == ()
    assert "line 3: unlike most rows" in caplog.text


@pytest.mark.parametrize(
    ("bonds", "codes", "warning"), [((9, 1, 2, 3), (5, 6, 2), ""), ((1, 1, 9, 3), (), "line 3")]
)
def test_only_kept_bonds_must_hold_codes(toy, caplog, bonds, codes, warning):
    changes = {
        "raw/edge": "0,0\n0,2\n2,1\n1,0\n",  # the first row is a self-loop, and is dropped
        "raw/node-feat": "5,0,0,0,0,0,0,0,0\n" * 8,
        "raw/edge-feat": "".join(f"{bond},0,0\n" for bond in bonds),
    }
    assert load_task(toy(changes)).edge_codes == codes
    assert warning in caplog.text and bool(warning) == bool(caplog.text)
