"""The calibrator file: a NumPy archive of a JSON header, the known labels and the state."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.calibrators import get_calibrator, make_problem
from dcgc_jax.errors import InputError
from dcgc_jax.graph import make_graph
from dcgc_jax.models import FunctionModel
from dcgc_jax.models.features import Dense
from dcgc_jax.storage.arrays import Npz, check_range, open_npz
from dcgc_jax.storage.trees import named_leaves, read_tree, write_npz
from dcgc_jax.validation import limits
from dcgc_jax.version import VERSION

FORMAT = 1
KIND = "calibrator"
_SETTINGS = {
    "method": str,
    "keep_predictions": bool,
    "has_model": bool,
    "n_node": int,
    "n_class": int,
    "n_feature": int,
    "accuracy": float,
}
_ARRAYS = {"rows": "i", "labels": "i", "trained": "b"}


class Record(NamedTuple):
    """All that a fit leaves behind except its state. L nodes had a known label."""

    method: str
    keep_predictions: bool
    has_model: bool  # the state's structure may depend on this, and on `n_feature`
    n_node: int
    n_class: int
    n_feature: int  # 0 if the fit saw no features
    accuracy: float  # of the uncalibrated logits on the L nodes
    rows: np.ndarray  # [L] those nodes
    labels: np.ndarray  # [L]
    trained: np.ndarray  # [L] a training node, else a validation node
    node_ids: tuple[str, ...] | None = None  # [L]
    class_names: tuple[str, ...] | None = None  # [K]


def write_calibrator(path: str | os.PathLike[str], state: Any, record: Record) -> None:
    """Write the file atomically."""
    fields = record._asdict()
    arrays = {name: fields.pop(name) for name in _ARRAYS} | named_leaves(state, "state")
    header = json.dumps({"format": FORMAT, "kind": KIND, "version": VERSION, **fields})
    arrays["header"] = np.frombuffer(header.encode(), np.uint8)
    write_npz(path, arrays, compress=True)


def read_calibrator(path: str | os.PathLike[str]) -> tuple[Any, Record]:
    """Read and check the file."""
    with open_npz(Path(path)) as npz:
        record = _read_record(npz, _read_header(npz))
        try:
            template = _state_template(record)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        return _read_state(npz, template, record.method), record


def _read_header(npz: Npz) -> dict[str, Any]:
    try:
        header = json.loads(npz["header"].tobytes()) if "header" in npz else None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{npz.path}: damaged header: {error}") from error
    if not isinstance(header, dict) or header.get("kind") != KIND:
        raise InputError(f"{npz.path}: not a calibrator file; it holds {npz.listing()}")
    if header.get("format") != FORMAT:
        raise InputError(
            f"{npz.path}: has format {header.get('format')!r}, "
            f"but this release reads format {FORMAT}"
        )
    return header


def _read_record(npz: Npz, header: dict[str, Any]) -> Record:
    def damaged(name: str) -> InputError:
        return InputError(f"{npz.path}: damaged: no valid {name!r}")

    fields: dict[str, Any] = {}
    for name, kind in _SETTINGS.items():
        fields[name] = value = header.get(name)
        if type(value) is not kind or (kind is int and not 0 <= fields[name] <= limits.MAX_NODES):
            raise damaged(name)
    if fields["n_class"] < 2:
        raise damaged("n_class")
    for name, code in _ARRAYS.items():
        fields[name] = array = npz[name]
        if array.dtype.kind != code or array.shape != (max(fields["rows"].size, 1),):
            raise damaged(name)
    check_range(npz.path, "node", fields["rows"], fields["n_node"])
    check_range(npz.path, "label", fields["labels"], fields["n_class"])
    for name, count in (("node_ids", len(fields["rows"])), ("class_names", fields["n_class"])):
        if (names := header.get(name)) is not None:
            texts = isinstance(names, list) and all(isinstance(text, str) for text in names)
            if not texts or not len(names) == len(set(names)) == count:
                raise damaged(name)
            fields[name] = tuple(names)
    return Record(**fields)


def _state_template(record: Record) -> Any:
    """The structure and shapes of the state, from tracing a fit on a stand-in graph."""
    nodes = np.arange(32)
    graph = make_graph(nodes, np.roll(nodes, 1), n_node=len(nodes), undirected=True)

    def blank(*shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    shape, width = (len(nodes), record.n_class), record.n_feature
    problem = make_problem(
        graph,
        blank(*shape),
        nodes % 2,
        (nodes < 12) & record.trained.any(),
        nodes >= 20,
        model=FunctionModel(lambda w: jnp.full(shape, w.sum())) if record.has_model else None,
        features=Dense(blank(len(nodes), width), blank(width, len(nodes))) if width else None,
    )
    calibrator = get_calibrator(record.method)
    if calibrator.needs_model and not record.has_model:
        raise InputError(f"damaged: {record.method!r} cannot have been fitted without a model")
    return jax.eval_shape(calibrator.fit, jax.random.key(0), problem)


def _read_state(npz: Npz, template: Any, method: str) -> Any:
    expected = named_leaves(template, "state")
    stored = {name for name in npz.names if name.startswith("state/")}
    if odd := sorted(stored ^ set(expected)):
        raise InputError(f"{npz.path}: the state does not match method {method!r} at {odd[0]!r}")
    return read_tree(npz, template, "state")
