"""The CSR index arrays of a sparse matrix and of its transpose, built on the host."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

# Long rows are padded to whole blocks. A block's terms are then added in registers, which makes
# the product twice as fast on a CPU. Short rows would be mostly padding.
BLOCK = 8
_MIN_BLOCKED_ROW = 12
_MIN_BLOCKED_SIZE = 2**15  # below this, compiling the blocked product takes longer than it saves


class Csr(NamedTuple):
    """M positions in row order. Some are padding: at the end, and after each row if blocked."""

    indptr: jax.Array  # [R + 1]
    rows: jax.Array  # [M]
    cols: jax.Array  # [M]
    origin: jax.Array  # [M] where each position stood before sorting; −1 on padding
    block_rows: jax.Array | None = None  # [M / BLOCK] the row of each block

    @property
    def n_row(self) -> int:
        return self.indptr.shape[0] - 1

    @property
    def stored(self) -> jax.Array:
        """[M] False on padding."""
        return self.origin >= 0

    def sort(self, values: jax.Array) -> jax.Array:
        """[M]: `values[origin]`, with zeros on padding."""
        if values.shape[0] == 0:
            return jnp.zeros(self.origin.shape, values.dtype)
        at = jnp.asarray(values).at[self.origin]
        return at.get(mode="fill", fill_value=0, wrap_negative_indices=False)


class Sparsity(NamedTuple):
    """`forward.origin` points into the caller's entries, `transpose.origin` into `forward`."""

    forward: Csr
    transpose: Csr


def pad(values: np.ndarray, size: int, fill: int = 0) -> np.ndarray:
    """`values` as int32, lengthened to `size`."""
    out = np.full(size, fill, np.int32)
    out[: len(values)] = values
    return out


def entries(csr: Csr) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and origins of the stored positions, on the host."""
    stored = np.asarray(csr.origin) >= 0
    rows, cols, origin = (np.asarray(x)[stored] for x in (csr.rows, csr.cols, csr.origin))
    return rows, cols, origin


def make_sparsity(
    rows: np.ndarray,
    cols: np.ndarray,
    shape: tuple[int, int],
    *,
    ids: np.ndarray | None = None,
    capacity: int | None = None,
) -> Sparsity:
    """Index the entries (rows, cols), which the caller knows as `ids`.

    With a `capacity`, all matrices of one shape and at most that many entries get arrays of the
    same sizes.
    """
    forward = _index(rows, cols, ids, shape[0], capacity)
    positions = np.flatnonzero(np.asarray(forward.origin) >= 0).astype(np.int32)
    rows, cols = (np.asarray(x)[positions] for x in (forward.rows, forward.cols))
    return Sparsity(forward, _index(cols, rows, positions, shape[1], capacity))


def _index(
    rows: np.ndarray, cols: np.ndarray, ids: np.ndarray | None, n_row: int, capacity: int | None
) -> Csr:
    order, counts = _counting_sort(rows, n_row)
    size = len(rows) if capacity is None else capacity
    blocked = size >= max(_MIN_BLOCKED_SIZE, _MIN_BLOCKED_ROW * n_row)
    gaps = -counts % BLOCK if blocked else np.zeros_like(counts)
    used = len(rows) + int(gaps.sum())
    if blocked:
        size = used if capacity is None else (capacity + (BLOCK - 1) * n_row) // BLOCK * BLOCK
    stored = np.repeat(np.tile([True, False], n_row), np.stack([counts, gaps], axis=1).ravel())

    def by_row(values: np.ndarray, fill: int) -> np.ndarray:
        return pad(np.repeat(values.astype(np.int32), counts + gaps), size, fill)

    def store(values: np.ndarray, into: np.ndarray) -> jax.Array:
        into[:used][stored] = values
        return jax.device_put(into)

    # A row's padding repeats its first column, so it reads nothing that the row does not.
    first = np.zeros(n_row, np.int32)
    first[counts > 0] = cols[order[(np.cumsum(counts) - counts)[counts > 0]]]
    sorted_cols = store(cols[order], by_row(first, 0))
    origin = store(order if ids is None else ids[order], np.full(size, -1, np.int32))
    indptr = np.concatenate([[0], np.cumsum(counts + gaps)]).astype(np.int32)
    sorted_rows = by_row(np.arange(n_row), n_row - 1)
    block_rows = jax.device_put(sorted_rows[::BLOCK].copy()) if blocked else None
    return Csr(jax.device_put(indptr), jax.device_put(sorted_rows), sorted_cols, origin, block_rows)


def _counting_sort(keys: np.ndarray, n_key: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable argsort and each key's count, in linear time: SciPy transposes a one-hot matrix."""
    parts = np.ones(len(keys), bool), keys, np.arange(len(keys) + 1, dtype=np.int32)
    by_key = scipy.sparse.csr_array(parts, shape=(len(keys), n_key)).tocsc()
    return by_key.indices, np.diff(by_key.indptr)
