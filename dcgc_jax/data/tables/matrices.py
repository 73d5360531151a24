"""Tables with one row of numbers per node: scores and features."""

import logging
import os
import warnings
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from dcgc_jax.data.tables.binary import array_format, is_sparse, main_array, read_sparse
from dcgc_jax.data.tables.cells import MISSING
from dcgc_jax.data.tables.names import key
from dcgc_jax.data.tables.numbers import NumberRows, first_non_finite, is_number, non_finite
from dcgc_jax.data.tables.table import NODE_COLUMN, Columns, Schema, Table, open_table, plain
from dcgc_jax.errors import CalibrationWarning, InputError
from dcgc_jax.storage.arrays import open_npz, read_npy
from dcgc_jax.storage.streams import check_size
from dcgc_jax.validation import limits

_SCORE_ARRAYS = ("logits", "scores", "probs", "probabilities")
_FEATURE_ARRAYS = ("features", "x")
_LABEL_COLUMNS = ("label", "labels", "split")
_UNLIKELY_CLASSES = (*_LABEL_COLUMNS, "prediction", "pred", "id", "index")
_SUMMARIES: dict[str, Callable[..., np.ndarray]] = {
    **dict.fromkeys(("total", "totals", "sum", "grandtotal"), np.sum),
    **dict.fromkeys(("mean", "average"), np.mean),
}
_HEAD = 100  # Rows that tell a column of words from one of numbers.

_log = logging.getLogger("dcgc_jax")

Ids = tuple[str, ...]


def read_scores(path: str | os.PathLike[str]) -> tuple[Ids, Ids, np.ndarray]:
    """Read logits or probabilities: `node,<one column per class>`, or an [N, K] array.

    Returns:
        The N node ids and the K class names, in the file's order, and the finite scores, [N, K] in
        float64. An array's ids and names are its row and column numbers.

    Raises:
        InputError: Naming the file, the line and the cause.
    """
    path = Path(path)
    if kind := array_format(path):
        if kind == "npy":
            scores, names = read_npy(path), None
        else:
            with open_npz(path) as npz:
                scores, names = main_array(npz, _SCORE_ARRAYS), npz.text("class_names")
        ids, scores = _row_numbers(path, scores), scores.astype(np.float64)
        names = names or tuple(map(str, range(scores.shape[1])))
        if not len(names) == len(set(names)) == scores.shape[1]:
            raise InputError(f"{path}: expected {scores.shape[1]} distinct class names")
    else:
        ids, names, scores = _read_text(path, "class")
    if len(names) < 2:
        raise InputError(
            f"{path}: expected one column per class, at least two; "
            "for a single logit z, write the two columns 0 and z"
        )
    for name in names:
        if plain(name) in _UNLIKELY_CLASSES:
            message = f"{path}: column {name!r} is read as the scores of a class"
            warnings.warn(message, CalibrationWarning, stacklevel=2)
    return ids, names, scores


def read_features(path: Path) -> tuple[Ids, Any]:
    """Read node ids and [N, F] features: `node,<one column per feature>`, or a matrix."""
    kind = array_format(path)
    if kind is None:
        ids, names, values = _read_text(path, "feature")
        for name in names:
            if plain(name) in _LABEL_COLUMNS:
                raise InputError(
                    f"{path}: column {name!r} would be a feature; move it to the labels table"
                )
        return ids, values
    features: Any
    if kind == "npy":
        features = read_npy(path)
    else:
        with open_npz(path) as npz:
            features = read_sparse(npz) if is_sparse(npz) else main_array(npz, _FEATURE_ARRAYS)
    return _row_numbers(path, features), features


def _row_numbers(path: Path, matrix: Any) -> Ids:
    """Check a matrix and return the ids of its rows."""
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{path}: expected a matrix of numbers with one row per node, "
            f"got {matrix.dtype} {list(matrix.shape)}"
        )
    check_size(path, "rows or columns", max(matrix.shape), limits.MAX_NODES)
    dense = isinstance(matrix, np.ndarray)
    values = matrix if dense else matrix.data
    if (place := first_non_finite(values)) is not None:
        row = place[0] if dense else matrix.row[place]
        raise InputError(f"{path}, row {row}: {non_finite(values[place])}")
    return tuple(map(str, range(matrix.shape[0])))


def _is_data(cells: list[str], columns: Columns) -> bool:
    node = columns["node"]
    values = [cell for i, cell in enumerate(cells) if i != node and cell]
    return len(cells) > node and bool(cells[node] and values) and any(map(is_number, values))


def _read_text(path: Path, kind: str) -> tuple[Ids, Ids, np.ndarray]:
    schema = Schema(f"node,<one column per {kind}>", {"node": NODE_COLUMN}, {}, _is_data, False)
    with open_table(path, schema) as table:
        node, others = table.columns["node"], table.other_columns()
        head = list(islice(table.rows, _HEAD))
        remarks = [i for i in others if _holds_remarks([cells[i] for _, cells in head])]
        unnamed = [i for i in others if not table.header[i] and i not in remarks]
        named = [i for i in others if table.header[i] and i not in remarks]
        for i in remarks:
            _log.warning("%s: ignoring the text in column %d (%r)", path, i + 1, table.header[i])
        names = _column_names(table, named, kind)
        numbers = NumberRows(path, table.delimiter, names)
        ids: list[str] = []
        lines: dict[str, int] = {}
        for line, cells in chain(head, table.rows):
            name = cells[node]
            if not name:
                table.fail(line, "the node id is missing")
            if (earlier := lines.setdefault(key(name), line)) != line:
                table.fail(line, f"node {name!r} already has a row, on line {earlier}")
            for i in unnamed:
                if cells[i]:
                    table.fail(line, f"column {i + 1} has a value but no name in the header")
            for i in remarks:
                if is_number(cells[i]):
                    table.fail(line, f"column {table.header[i]!r} mixes text and numbers")
            numbers.add(line, [cells[i] for i in named])
            ids.append(name)
            check_size(path, "nodes", len(ids), limits.MAX_NODES)
    if not ids:
        table.fail(table.header_line, "no rows follow the header")
    values = numbers.finish()
    summary = _SUMMARIES.get(plain(ids[-1])) if len(ids) > 2 else None
    if summary and np.allclose(summary(values[:-1], axis=0), values[-1], rtol=1e-2, atol=1e-2):
        table.fail(numbers.lines[-1], f"{ids[-1]!r} summarises the rows above; remove that row")
    return tuple(ids), names, values


def _holds_remarks(cells: list[str]) -> bool:
    """Whether a column is words, rather than numbers that are missing or badly written."""
    words = [cell for cell in cells if cell and cell.casefold() not in MISSING]
    return bool(words) and not any(is_number(w) or not w[0].isalpha() for w in words)


def _column_names(table: Table, positions: list[int], kind: str) -> Ids:
    names = tuple(table.header[i] for i in positions)
    if not names:
        table.fail(table.header_line, f"expected one column per {kind} beside the node ids")
    seen = set()
    for name in names:
        if key(name) in seen:
            table.fail(table.header_line, f"two columns named {name!r}")
        seen.add(key(name))
    return names
