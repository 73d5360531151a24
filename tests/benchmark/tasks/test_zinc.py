import os
import pickle

import numpy as np
import pytest

from dcgc_jax.benchmark.tasks import load_task
from dcgc_jax.data.formats.pickles import as_array, load_pickle
from dcgc_jax.errors import InputError

TARGET = "logP_SA_cycle_normalized"


def molecule(i, wrap=np.asarray):
    return {
        "num_atom": 3,
        "atom_type": wrap(np.array([i, 0, 27], np.int8)),
        "bond_type": wrap(np.array([[0, 1, 0], [1, 0, 3], [0, 3, 0]], np.int8)),
        TARGET: wrap(np.array([i / 4], np.float32)),
    }


@pytest.fixture
def zinc(tmp_path):
    def zinc(wrap=np.asarray, index="3,1\n", **changes):
        folder = tmp_path / "ZINC/raw"
        folder.mkdir(parents=True, exist_ok=True)
        for first, part in ((0, "train"), (4, "val"), (8, "test")):
            records = [molecule(first + i, wrap) | changes for i in range(4)]
            (folder / f"{part}.pickle").write_bytes(pickle.dumps(records, 3))
            if index is not None:
                (folder / f"{part}.index").write_text(index)
        return folder

    return zinc


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_the_index_files_choose_the_molecules(zinc, tmp_path, unpack, library):
    zinc(pytest.importorskip(library).asarray)
    task = load_task("zinc", data_dir=tmp_path)
    assert (task.graphs.labels * 4).tolist() == [3, 1, 7, 5, 11, 9]
    assert [part.tolist() for part in task.splits[0]] == [[0, 1], [2, 3], [4, 5]]
    nodes, ends, edges, _ = unpack(task)[2]
    assert (nodes[:, 0].tolist(), edges[:, 0].tolist()) == ([7, 0, 27], [1, 1, 3, 3])
    assert ends.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert (task.name, task.metric, task.node_codes, task.edge_codes) == (
        "zinc",
        "mae",
        (28,),
        (4,),
    )


def test_without_index_files_every_molecule_is_used(zinc):
    task = load_task(zinc(index=None))
    assert (task.name, len(task.graphs.labels)) == ("zinc", 12) and "no index files" in task.source


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_tensors_equal_pytorchs_own(tmp_path, protocol):
    torch = pytest.importorskip("torch")
    base = torch.arange(24).reshape(4, 6)
    types = (torch.bool, torch.uint8, torch.int16, torch.int32, torch.float16, torch.float64)
    values = [base, base.T[1::2, 2:], base[2, 3], np.float32(1.5), np.zeros((0, 2)), 7, [1, 2.5]]
    values += [base.to(dtype) for dtype in types]
    (tmp_path / "a").write_bytes(pickle.dumps(values, protocol))
    for record, value in zip(load_pickle(tmp_path / "a"), values, strict=True):
        np.testing.assert_array_equal(as_array("value", record), np.asarray(value))


def old_tensor(offset, shape, strides):
    """The pickle of a view of the values 0 to 3, as early PyTorch writes it."""
    arguments = b"".join(pickle.dumps(x, 2)[2:-1] for x in (offset, shape, strides))
    storage = b"ctorch\nFloatStorage\n((K\0K\1K\2K\3ltR"
    return b"ctorch._utils\n_rebuild_tensor\n(" + storage + arguments + b"tR."


def test_a_tensor_stays_inside_its_storage(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(old_tensor(1, (2,), (2,)))
    assert as_array("value", load_pickle(path)).tolist() == [1, 3]
    for view in ((2, (2,), (2,)), (0, (2,), (-1,)), (0, (10**9,), (0,))):
        path.write_bytes(old_tensor(*view))
        with pytest.raises(ValueError, match="outside its storage"):
            as_array("value", load_pickle(path))


@pytest.mark.parametrize("inside_a_tensor", [False, True])
def test_pickled_code_is_not_run(zinc, tmp_path, inside_a_tensor):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = zinc(atom_type=Call())
    if inside_a_tensor:
        storage = pickle.dumps(pickle.dumps(Call()), 3)[2:-1]
        tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(ctorch.storage\n_load_from_bytes\n("
        tensor += storage + b"tRK\0))tR"
        data = pickle.dumps([molecule(0) | {"atom_type": None}] * 4, 3)
        at = data.index(b"N", data.index(b"atom_type"))
        (folder / "train.pickle").write_bytes(data[:at] + tensor + data[at + 1 :])
    with pytest.raises(InputError, match=r"train\.pickle.*mkdir, which is not allowed"):
        load_task(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_atom": 4}, r"molecule 3: num_atom is 4, but atom_type has shape \[3\]"),
        ({"atom_type": np.array([0, 28, 1])}, "holds 28, not a code from 0 to 27"),
        ({"bond_type": np.full((3, 3), 0.5)}, r"bond_type holds 0\.5"),
        ({"bond_type": "single"}, "bond_type is not an array"),
        ({TARGET: float("nan")}, "got NaN"),
        ({"index": "1,4"}, r"train\.index, line 1: .* from 0 to 3, got '4'"),
        ({"index": "1,1"}, "expected a new molecule number"),
        ({"index": ""}, "the file is empty"),
    ],
)
def test_bad_records_are_refused(zinc, changes, message):
    with pytest.raises(InputError, match=message):
        load_task(zinc(**changes))


def test_missing_and_cut_off_files(zinc, tmp_path):
    with pytest.raises(InputError, match=r"train\.pickle.*molecules\.zip.*train\.index.*/data/mol"):
        load_task("zinc", data_dir=tmp_path)
    folder = zinc()
    (folder / "val.pickle").write_bytes((folder / "val.pickle").read_bytes()[:200])
    with pytest.raises(InputError, match=r"val\.pickle: cut off"):
        load_task(folder)
    (folder / "test.index").unlink()
    with pytest.raises(InputError, match=r"missing test\.index"):
        load_task(folder)
