"""Labels, and the split that each labelled node belongs to."""

import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcgc_jax.data.tables.binary import array_format, find, main_array
from dcgc_jax.data.tables.cells import MISSING
from dcgc_jax.data.tables.names import Names, is_integer, key
from dcgc_jax.data.tables.table import NODE_COLUMN, Columns, Schema, open_table
from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import Npz, check_range, integers, open_npz, read_npy

_PARTS = ("train", "val", "test")
_SPELLINGS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
_PART_OF = {word: part for part, words in enumerate(_SPELLINGS) for word in words}
_WHOLE_FLOAT = re.compile(r"(-?\d+)[.,]0+")

_log = logging.getLogger("dcgc_jax")


class Labels(NamedTuple):
    """Labels [N], the names of their classes, and masks [3, N] if the file has a split."""

    labels: np.ndarray
    class_names: tuple[str, ...]
    masks: np.ndarray | None


class _Entry(NamedTuple):
    place: int
    node: int
    label: str
    split: str


def read_labels(
    path: str | os.PathLike[str], node_ids: Sequence[str], class_names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Read `node,label[,split]`, or an array with one label per node.

    Args:
        path: The file.
        node_ids: The N nodes that the file may name.
        class_names: The classes that it may name.

    Returns:
        Labels, [N] int32 positions in `class_names` (-1 if unknown), and the [N] boolean training,
        validation and test masks, which hold labelled nodes only. Without a split, every labelled
        node is a validation node.

    Raises:
        InputError: Naming the file, the line and the cause.
    """
    labels, _, masks = read_label_table(Path(path), node_ids, class_names)
    if masks is None:
        masks = np.zeros((3, len(labels)), bool)
        masks[1] = labels >= 0
    return labels, masks[0], masks[1], masks[2]


def read_label_table(
    path: Path, node_ids: Sequence[str], class_names: Sequence[str] | None
) -> Labels:
    """As `read_labels`. Without `class_names`, the classes are the labels found, sorted."""
    nodes = Names(node_ids, "node")
    classes = None if class_names is None else Names(class_names, "class")
    if array_format(path):
        unit, (entries, has_split) = "entry", _array_entries(path, nodes, classes)
    else:
        unit, (entries, has_split) = "line", _text_entries(path, nodes, classes)
    classes = classes or _classes_of(path, unit, entries)

    labels, parts = np.full((2, len(nodes.names)), -1, np.int32)
    earlier: dict[int, _Entry] = {}
    for entry in entries:
        label, part = _label(path, unit, entry, classes), _part(path, unit, entry)
        where = f"{path}, {unit} {entry.place}: node {nodes.names[entry.node]!r}"
        first = earlier.setdefault(entry.node, entry)
        if first is not entry and (label, part) != (labels[entry.node], parts[entry.node]):
            field = "label" if label != labels[entry.node] else "split"
            raise InputError(
                f"{where} has the {field} {getattr(entry, field)!r}, which conflicts with "
                f"{getattr(first, field)!r} on {unit} {first.place}"
            )
        if label < 0 and part in (0, 1):
            raise InputError(f"{where} is in the {_PARTS[part]} split but has no label")
        labels[entry.node], parts[entry.node] = label, part

    labelled = labels >= 0
    if not labelled.any():
        raise InputError(f"{path}: no node has a label")
    if len(np.unique(labels[labelled])) == 1:
        first = next(entry for entry in entries if labelled[entry.node])
        raise InputError(
            f"{path}, {unit} {first.place}: every label from here on is {first.label!r}; "
            "the labelled nodes must cover at least two classes"
        )
    if not has_split:
        return Labels(labels, tuple(classes.names), None)
    if left_out := np.count_nonzero(labelled & (parts < 0)):
        _log.warning("%s: %d labelled nodes are in no split", path, left_out)
    return Labels(labels, tuple(classes.names), (parts == np.arange(3)[:, None]) & labelled)


def _whole(label: str) -> str:
    """`1.0` as `1`: pandas writes an integer column so once it has a missing value."""
    return match[1] if (match := _WHOLE_FLOAT.fullmatch(label)) else label


def _label(path: Path, unit: str, entry: _Entry, classes: Names) -> int:
    label = entry.label if entry.label in classes else _whole(entry.label)
    if label not in classes and (label in ("", "-1") or label.casefold() in MISSING):
        return -1
    return classes.position(label, path, entry.place, unit)


def _part(path: Path, unit: str, entry: _Entry) -> int:
    word = entry.split.casefold()
    if word and word not in _PART_OF and word not in MISSING:
        raise InputError(
            f"{path}, {unit} {entry.place}: unknown split {entry.split!r}; use train, val or test"
        )
    return _PART_OF.get(word, -1)


def _classes_of(path: Path, unit: str, entries: list[_Entry]) -> Names:
    places = {key(entry.label): entry.place for entry in reversed(entries) if entry.label}
    folded: dict[str, str] = {}
    for name, place in reversed(places.items()):
        if name.casefold() in MISSING:
            raise InputError(
                f"{path}, {unit} {place}: {name!r} may be a class or a missing label; "
                "leave the cell empty, or rename the class"
            )
        loose = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        if (other := folded.setdefault(loose, name)) != name:
            raise InputError(
                f"{path}, {unit} {place}: the labels {name!r} and {other!r} may be one class; "
                "spell them alike, or rename one"
            )
    whole = {_whole(name) for name in places}
    if not all(map(is_integer, whole)):
        return Names(sorted(places), "class")
    if "-1" in whole and whole != {"-1", "1"}:
        _log.warning("%s: reading the label -1 as unknown", path)
        whole.remove("-1")
    return Names(sorted(whole, key=int), "class")


def _text_entries(path: Path, nodes: Names, classes: Names | None) -> tuple[list[_Entry], bool]:
    def is_data(cells: list[str], columns: Columns) -> bool:
        node, label = columns["node"], columns["label"]
        known = len(cells) > max(node, label) and cells[node] in nodes
        return known and (classes is None or _whole(cells[label]) in classes)

    required = {"node": NODE_COLUMN, "label": ("label", "labels", "class", "y")}
    schema = Schema("node,label[,split]", required, {"split": ("split",)}, is_data, True)
    with open_table(path, schema) as table:
        node, label, split = (
            table.columns["node"],
            table.columns["label"],
            table.columns.get("split"),
        )
        if split is None:
            for i in table.other_columns():
                if re.search(r"split|mask|fold|(\b|_)(train|val|test)", table.header[i].casefold()):
                    table.fail(
                        table.header_line,
                        f"column {table.header[i]!r} may hold the split; give that as one column "
                        "'split' of train, val or test, or remove it",
                    )
        entries = [
            _Entry(
                line,
                nodes.position(cells[node], path, line),
                cells[label],
                "" if split is None else cells[split],
            )
            for line, cells in table.checked_rows("split", lambda cell: cell.casefold() in _PART_OF)
        ]
    return entries, split is not None


def _array_entries(path: Path, nodes: Names, classes: Names | None) -> tuple[list[_Entry], bool]:
    n_node, splits = len(nodes.names), None
    if array_format(path) == "npy":
        values = read_npy(path)
    else:
        with open_npz(path) as npz:
            values, splits = main_array(npz, ("labels", "label", "y")), _array_splits(npz, n_node)
    if values.shape not in ((n_node,), (n_node, 1)):
        raise InputError(
            f"{path}: expected {n_node} labels, one per node, got {list(values.shape)}"
        )
    values = values.ravel()
    if values.dtype.kind in "SU":
        labels = [
            v.decode(errors="replace") if isinstance(v, bytes) else v for v in values.tolist()
        ]
    else:
        numbers = integers(path, np.where(np.isnan(values), -1.0, values))
        labels = ["" if number < 0 else str(number) for number in numbers.tolist()]
        if classes is not None and all(map(is_integer, classes.names)):
            labels = list(map(str, numbers.tolist()))
        elif classes is not None:
            check_range(path, "class", numbers.clip(min=0), len(classes.names))
            labels = [classes.names[int(label)] if label else "" for label in labels]
    positions = nodes.positions(np.arange(n_node), path).tolist()
    rows = zip(positions, labels, splits or [""] * n_node, strict=True)
    return [_Entry(i, *row) for i, row in enumerate(rows)], splits is not None


def _array_splits(npz: Npz, n_node: int) -> list[str] | None:
    """Each row's split, from a `split` array of words, or from masks or index lists."""
    if (words := npz.text("split")) is not None:
        if len(words) != n_node:
            raise InputError(f"{npz.path}, array 'split': expected {n_node} words, one per node")
        return list(words)
    splits, used = np.full(n_node, "", "U5"), set()
    for part, spellings in zip(_PARTS, _SPELLINGS, strict=True):
        names = [word + end for word in spellings for end in ("", "_mask", "_idx", "_index")]
        if (given := find(npz, names)) is None:
            continue
        used.update(names)
        where = f"{npz.path}, {part} nodes"
        if given.shape == (n_node,) and given.dtype.kind in "biuf" and np.isin(given, (0, 1)).all():
            given = np.flatnonzero(given)
        if given.ndim != 1 or given.dtype.kind == "b":
            raise InputError(f"{where}: expected a mask of length {n_node} or a list of rows")
        rows = integers(where, given)
        check_range(where, "row", rows, n_node)
        if (taken := rows[splits[rows] != ""]).size:
            raise InputError(f"{where}: row {taken[0]} is also in the {splits[taken[0]]} split")
        splits[rows] = part
    for name in npz.names:
        if name not in used and len(npz.names) > 1 and re.search("split|mask|train|test", name):
            raise InputError(
                f"{npz.path}: cannot read array '{name}' as a split; "
                "save train_mask, val_mask and test_mask"
            )
    return splits.tolist() if used else None
