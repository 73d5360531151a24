"""ZINC molecules in the files of Dwivedi et al. (2020): regression of a penalised logP."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dcgc_jax.benchmark.task import GraphSet, Split, Task
from dcgc_jax.benchmark.tasks import places
from dcgc_jax.benchmark.tasks.graphsets import concatenate, one_graph
from dcgc_jax.benchmark.tasks.splits import consecutive, read_indices
from dcgc_jax.data.formats.pickles import as_array, load_pickle, refusing
from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import File

_N_ATOM_CODE, _N_BOND_CODE = 28, 4
_KEYS = ("num_atom", "atom_type", "bond_type", "logP_SA_cycle_normalized")
_PICKLES = tuple(f"{part}.pickle" for part in Split._fields)
_INDICES = tuple(f"{part}.index" for part in Split._fields)
_ADVICE = (
    f"Take {', '.join(_PICKLES)} from https://www.dropbox.com/s/feo9qle74kg48gy/molecules.zip?dl=1 "
    f"and {', '.join(_INDICES)} from "
    "https://github.com/graphdeeplearning/benchmarking-gnns/tree/master/data/molecules"
)


def zinc(data_dir: places.DataDir) -> Task:
    """Read ZINC from the first data folder that has it."""
    roots = places.roots(data_dir)
    if task := places.read_first(roots, ["zinc", "zinc.zip", "molecules"], read_zinc, "zinc"):
        return task
    raise places.absent("zinc", _ADVICE, roots)


def read_zinc(path: Path, files: dict[str, File]) -> Task | None:
    """Read the molecules among the `files` of `path`: all of them, if no index file is there."""
    prefix = places.only_prefix(path, files, _PICKLES)
    if prefix is None:
        return None
    pickles = places.require(path, files, [prefix + name for name in _PICKLES])
    names = [prefix + name for name in _INDICES]
    subset = any(name in files for name in names)
    indices = places.require(path, files, names) if subset else [None, None, None]
    parts = [_read_part(file, index) for file, index in zip(pickles, indices, strict=True)]
    return Task(
        name=places.title(path),
        level="graph",
        graphs=concatenate(parts),
        splits=consecutive([len(part.n_node) for part in parts]),
        n_output=1,
        metric="mae",
        settings="zinc",
        node_codes=(_N_ATOM_CODE,),
        edge_codes=(_N_BOND_CODE,),
        source=f"{path} ({'the indexed subset' if subset else 'every molecule: no index files'})",
    )


def _read_part(file: File, index: File | None) -> GraphSet:
    records = load_pickle(file)
    if not isinstance(records, list) or not records:
        raise InputError(f"{file}: expected a list of molecules")
    graphs = []
    rows = read_indices(index, len(records), "molecule") if index else [range(len(records))]
    for i in dict.fromkeys(chain(*rows)):
        with refusing(f"{file}, molecule {i}"):
            graphs.append(_molecule(records[i]))
    return concatenate(graphs)


def _molecule(record: Any) -> GraphSet:
    if missing := [key for key in _KEYS if not isinstance(record, dict) or key not in record]:
        raise ValueError(f"expected a dictionary with {', '.join(missing)}")
    count, atoms, bonds, target = (as_array(key, record[key]) for key in _KEYS)
    if count.size != 1 or target.size != 1:
        raise ValueError(f"{_KEYS[0]} and {_KEYS[3]} must be single numbers")
    if not atoms.size or atoms.shape != (count.item(),) or bonds.shape != 2 * atoms.shape:
        raise ValueError(
            f"num_atom is {count.item():g}, but atom_type has shape {list(atoms.shape)} "
            f"and bond_type {list(bonds.shape)}"
        )
    atoms = _codes("atom_type", atoms, _N_ATOM_CODE)
    bonds = _codes("bond_type", bonds, _N_BOND_CODE)
    senders, receivers = np.nonzero(bonds)
    edges = bonds[senders, receivers, None]
    return one_graph(atoms[:, None], senders, receivers, float(target.item()), edges)


def _codes(name: str, values: np.ndarray, size: int) -> np.ndarray:
    if (bad := (values < 0) | (values >= size) | (values % 1 != 0)).any():
        raise ValueError(f"{name} holds {values[bad][0]:g}, not a code from 0 to {size - 1}")
    return values.astype(np.uint8)
