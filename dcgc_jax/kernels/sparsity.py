"""The CSR index arrays of a sparse matrix and of its transpose, built on the host."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from dcgc_jax.errors import InputError
from dcgc_jax.kernels.dispatch import backend, run


class Csr(NamedTuple):
    """M positions in row order. Those from `indptr[-1]` on are padding."""

    indptr: jax.Array  # [R + 1]
    listed_rows: jax.Array  # [M], or empty: the native kernels need only `indptr`
    cols: jax.Array  # [M]
    origin: jax.Array  # [M] each position's number among the caller's entries; −1 on padding

    @property
    def n_row(self) -> int:
        return self.indptr.shape[0] - 1

    @property
    def rows(self) -> jax.Array:
        """[M] each position's row; the last row on padding."""
        if self.listed_rows.shape == self.cols.shape:
            return self.listed_rows
        return run(_list_rows, self, shapes=[self.cols.shape], dtype=np.int32)[0]

    @property
    def stored(self) -> jax.Array:
        """[M] False on padding."""
        return self.origin >= 0

    def sort(self, values: jax.Array) -> jax.Array:
        """[M]: `values[origin]`, with zeros on padding."""
        return gather(jnp.asarray(values), self.origin)


def gather(values: jax.Array, origin: jax.Array) -> jax.Array:
    """`values[origin]` for vectors, with 0 where `origin` is out of range. `values` is computed
    first: XLA's own gather would take in its formula, and run that for each position."""
    return run(_gather, origin, values, shapes=[origin.shape], dtype=values.dtype)[0]


def _gather(origin: jax.Array, values: jax.Array, _: Any) -> list[jax.Array]:
    if values.shape[0] == 0:
        return [jnp.zeros(origin.shape, values.dtype)]
    return [values.at[origin].get(mode="fill", fill_value=0, wrap_negative_indices=False)]


def _list_rows(csr: Csr, _: Any) -> list[jax.Array]:
    starts = jnp.zeros_like(csr.cols).at[csr.indptr[1:-1]].add(1, mode="drop")
    return [jnp.cumsum(starts, dtype=jnp.int32)]


class Sparsity(NamedTuple):
    """Where a matrix has entries."""

    forward: Csr
    transpose: Csr
    mirror: jax.Array  # [M] where each position of `transpose` stands in `forward`; −1 on padding

    @property
    def mirrored(self) -> Csr:
        """`transpose`, for values that come in the order of `forward`."""
        return self.transpose._replace(origin=self.mirror)


def pad(values: np.ndarray, size: int, fill: int = 0) -> np.ndarray:
    """`values` as int32, lengthened to `size`."""
    if len(values) == size:
        return values.astype(np.int32, copy=False)
    out = np.full(size, fill, np.int32)
    out[: len(values)] = values
    return out


def entries(csr: Csr) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and origins of the stored positions, on the host."""
    rows = _host_rows(np.asarray(csr.indptr))
    return rows, np.asarray(csr.cols)[: len(rows)], np.asarray(csr.origin)[: len(rows)]


def _host_rows(indptr: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))


def make_sparsity(
    rows: np.ndarray,
    cols: np.ndarray,
    shape: tuple[int, int],
    *,
    ids: np.ndarray | None = None,
    capacity: int | None = None,
    on_host: bool = False,
) -> Sparsity:
    """Index the entries (rows, cols), which the caller knows by the distinct numbers `ids`.

    With a `capacity`, all matrices of one shape and at most that many entries get arrays of the
    same sizes. `on_host` leaves them as NumPy arrays, with the rows listed.
    """
    count, size = len(rows), len(rows) if capacity is None else capacity
    for name, index, limit in zip(("row", "column"), (rows, cols), shape, strict=True):
        if count and not 0 <= index.min() <= index.max() < limit:
            raise InputError(f"a {name} index is out of range for a matrix of shape {shape}")
    place: Any = (lambda x: x) if on_host else jax.device_put

    def half(indptr: np.ndarray, cols: np.ndarray, origin: np.ndarray) -> Csr:
        listed = np.zeros(0, np.int32)
        if on_host or backend() == "portable":
            listed = pad(_host_rows(indptr), size, len(indptr) - 2)
        return place(Csr(pad(indptr, len(indptr)), listed, pad(cols, size), pad(origin, size, -1)))  # type: ignore[arg-type]

    # SciPy transposes by a stable counting sort. The first matrix has a row for each entry.
    numbers = np.arange(count + 1, dtype=np.int32)
    parts = pad(cols, count), pad(rows, count), numbers
    by_row = scipy.sparse.csr_array(parts, shape=(count, shape[0])).tocsc()
    origin = by_row.indices if ids is None else ids[by_row.indices]
    forward = half(by_row.indptr, by_row.data, origin)
    parts = numbers[:-1], by_row.data, by_row.indptr
    by_col = scipy.sparse.csr_array(parts, shape=shape).tocsc()
    del by_row, parts, numbers
    transpose = half(by_col.indptr, by_col.indices, origin[by_col.data])
    return Sparsity(forward, transpose, place(pad(by_col.data, size, -1)))
