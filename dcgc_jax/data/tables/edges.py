"""Edge lists."""

import os
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dcgc_jax.data.tables.binary import array_format, find, is_sparse, main_array, read_sparse
from dcgc_jax.data.tables.cells import BLANKS
from dcgc_jax.data.tables.names import Names
from dcgc_jax.data.tables.numbers import NumberRows, first_non_finite, is_number, non_finite
from dcgc_jax.data.tables.table import Columns, Schema, open_table
from dcgc_jax.data.tables.text import open_lines
from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import Npz, integers, open_npz, read_npy
from dcgc_jax.storage.streams import File, check_size
from dcgc_jax.validation import limits

_SOURCE = ("source", "src", "from", "sender", "senders", "sourceid", "fromnodeid")
_TARGET = ("target", "dst", "to", "receiver", "receivers", "targetid", "tonodeid", "destination")
_WEIGHT = ("weight", "weights", "edgeweight")
_WEIGHT_ARRAYS = ("weight", "weights", "edge_weight", "edge_weights")

Edges = tuple[np.ndarray, np.ndarray, np.ndarray | None]


def read_edges(path: str | os.PathLike[str], node_ids: Sequence[str]) -> Edges:
    """Read `source,target[,weight]`, an edge array, a sparse matrix or a LINQS `.cites` file.

    Edges keep the file's order and direction; repeats and self-loops stay. A `.cites` edge runs
    from the citing node to the cited one.

    Args:
        path: The file.
        node_ids: The N nodes that the file may name.

    Returns:
        Senders and receivers, [E] int32 positions in `node_ids`, and [E] float32 weights or None.

    Raises:
        InputError: Naming the file, the line and the cause.
    """
    path, nodes = Path(path), Names(node_ids, "node")
    kind = array_format(path)
    if kind == "npy":
        return _resolve(path, nodes, *_split_array(path, read_npy(path)))
    if kind == "npz":
        with open_npz(path) as npz:
            return _resolve(path, nodes, *_from_npz(npz))
    if path.name.lower().removesuffix(".gz").endswith(".cites"):
        return *read_cites(path, nodes), None
    return _read_text(path, nodes)


def read_cites(path: File, nodes: Names) -> tuple[np.ndarray, np.ndarray]:
    """Read lines of `cited citing` as senders (citing) and receivers (cited)."""
    ends = array("i")
    with open_lines(path) as lines:
        for line, text in enumerate(lines, 1):
            if not (cells := linqs_cells(text)):
                continue
            if len(cells) != 2:
                raise InputError(f"{path}, line {line}: expected two ids, got {text[:80]!r}")
            ends.extend([nodes.position(cell, path, line) for cell in cells])
            check_size(path, "edges", len(ends) // 2, limits.MAX_EDGES)
    cited, citing = np.array(ends, np.int32).reshape(-1, 2).T.copy()
    return citing, cited


def linqs_cells(line: str) -> list[str]:
    """The cells of a LINQS line: split at tabs, or at spaces if it has no tab."""
    line = line.strip(BLANKS)
    return line.split("\t") if "\t" in line else line.split()


def _read_text(path: Path, nodes: Names) -> Edges:
    def is_data(cells: list[str], columns: Columns) -> bool:
        ends = (columns["source"], columns["target"])
        return all(i < len(cells) and cells[i] in nodes for i in ends)

    required = {"source": _SOURCE, "target": _TARGET}
    schema = Schema("source,target[,weight]", required, {"weight": _WEIGHT}, is_data, True)
    senders, receivers = array("i"), array("i")
    with open_table(path, schema) as table:
        source, target = table.columns["source"], table.columns["target"]
        weight = table.columns.get("weight")
        numbers = NumberRows(path, table.delimiter, ["weight"])
        for line, cells in table.checked_rows("weight", is_number):
            senders.append(nodes.position(cells[source], path, line))
            receivers.append(nodes.position(cells[target], path, line))
            if weight is not None:
                numbers.add(line, [cells[weight]])
            check_size(path, "edges", len(senders), limits.MAX_EDGES)
    weights = None
    if weight is not None:
        weights = numbers.finish()[:, 0].astype(np.float32)
        if (negative := np.flatnonzero(weights < 0)).size:
            table.fail(numbers.lines[negative[0]], f"negative weight {weights[negative[0]]:g}")
    return np.array(senders, np.int32), np.array(receivers, np.int32), weights


def _from_npz(npz: Npz) -> Edges:
    if is_sparse(npz):
        matrix = read_sparse(npz)
        return matrix.row, matrix.col, matrix.data
    senders, receivers = find(npz, _SOURCE), find(npz, _TARGET)
    weights = find(npz, _WEIGHT_ARRAYS)
    if senders is not None and receivers is not None:
        return senders, receivers, weights
    edges = main_array(npz, ("edge_index", "edges"))
    if "edge_index" in npz and edges.ndim == 2 and len(edges) == 2:
        return edges[0], edges[1], weights
    senders, receivers, third = _split_array(npz.path, edges)
    if third is not None and weights is not None:
        raise InputError(f"{npz.path}: weights are given twice, as a column and as an array")
    return senders, receivers, weights if third is None else third


def _split_array(path: File, edges: np.ndarray) -> Edges:
    by_row = edges.ndim == 2 and edges.shape[1] in (2, 3)
    by_column = edges.ndim == 2 and len(edges) == 2
    if by_row and by_column and not np.array_equal(edges, edges.T):
        raise InputError(
            f"{path}: shape {list(edges.shape)} may hold one edge per row or per column; "
            "save an .npz with the arrays 'senders' and 'receivers'"
        )
    if by_row:
        return edges[:, 0], edges[:, 1], edges[:, 2] if edges.shape[1] == 3 else None
    if by_column:
        return edges[0], edges[1], None
    raise InputError(f"{path}: expected shape [E, 2], [2, E] or [E, 3], got {list(edges.shape)}")


def _resolve(
    path: Path, nodes: Names, senders: np.ndarray, receivers: np.ndarray, weights: np.ndarray | None
) -> Edges:
    if senders.ndim != 1 or senders.shape != receivers.shape:
        raise InputError(f"{path}: senders and receivers must be vectors of one length")
    check_size(path, "edges", len(senders), limits.MAX_EDGES)
    if weights is not None:
        if weights.shape != senders.shape or weights.dtype.kind not in "biuf":
            raise InputError(f"{path}: expected {len(senders)} numbers as weights, one per edge")
        if (place := first_non_finite(weights)) is not None:
            raise InputError(f"{path}, weight {place[0]}: {non_finite(weights[place])}")
        weights = weights.astype(np.float32)
        if (negative := np.flatnonzero(weights < 0)).size:
            raise InputError(
                f"{path}, edge {negative[0]}: negative weight {weights[negative[0]]:g}"
            )
    senders, receivers = (nodes.positions(integers(path, e), path) for e in (senders, receivers))
    return senders, receivers, weights
