"""Tables stored as `.npy` or `.npz` files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import Npz, check_range, checked_csr, checked_shape, integers


def array_format(path: Path) -> str | None:
    """`npy` or `npz` by the file's extension; None for text."""
    suffix = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    return suffix if suffix in ("npy", "npz") else None


def find(npz: Npz, names: Sequence[str]) -> np.ndarray | None:
    """The array with one of these names, if there is one."""
    found = [name for name in names if name in npz]
    if len(found) > 1:
        raise InputError(f"{npz.path}: holds both '{found[0]}' and '{found[1]}'; keep one")
    return npz[found[0]] if found else None


def main_array(npz: Npz, names: Sequence[str]) -> np.ndarray:
    """The array with one of these names, or the file's only array."""
    array = npz[npz.names[0]] if len(npz.names) == 1 else find(npz, names)
    if array is None:
        raise InputError(
            f"{npz.path}: expected an array named {' or '.join(names)}; it holds {npz.listing()}"
        )
    return array


def is_sparse(npz: Npz) -> bool:
    """Whether `scipy.sparse.save_npz` wrote the file."""
    return all(name in npz for name in ("format", "shape", "data"))


def read_sparse(npz: Npz) -> sp.coo_array:
    """Read what `scipy.sparse.save_npz` wrote, with its indices checked."""
    where, layout = str(npz.path), "".join(npz.text("format") or ())
    shape, data = checked_shape(where, npz["shape"]), npz["data"]
    if layout == "csr":
        return checked_csr(where, data, npz["indices"], npz["indptr"], shape).tocoo()
    if layout == "csc":
        return checked_csr(where, data, npz["indices"], npz["indptr"], shape[::-1]).T.tocoo()
    if layout != "coo":
        raise InputError(f"{where}: expected a CSR, CSC or COO matrix, got {layout[:20]!r}")
    row, column = integers(where, npz["row"]), integers(where, npz["col"])
    if (
        data.dtype.kind not in "biuf"
        or data.ndim != 1
        or not row.shape == column.shape == data.shape
    ):
        raise InputError(f"{where}: the arrays do not form a COO matrix")
    check_range(where, "row", row, shape[0])
    check_range(where, "column", column, shape[1])
    with np.errstate(over="ignore"):
        return sp.coo_array((data.astype(np.float32), (row, column)), shape=shape)
