"""The input and output files that `dcgc calibrate` and `dcgc apply` share."""

import json
import logging
import os
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy.sparse
from typer import Option

from dcgc_jax.api import Calibrated
from dcgc_jax.data.tables import read_edges, read_scores, write_table
from dcgc_jax.data.tables.binary import array_format
from dcgc_jax.data.tables.matrices import read_features
from dcgc_jax.data.tables.names import Names
from dcgc_jax.errors import InputError
from dcgc_jax.graph import Graph, make_graph
from dcgc_jax.sweep.results import FILE_NAME as RESULTS
from dcgc_jax.sweep.results import write_json
from dcgc_jax.validation.scores import improper_rows
from dcgc_jax.version import VERSION

PROBABILITIES, EDGE_WEIGHTS, CALIBRATOR = "probabilities.csv", "edge_weights.csv", "calibrator.npz"

EdgesFile = Annotated[str, Option("--edges", help="A table source,target[,weight].")]
LogitsFile = Annotated[
    str, Option("--logits", help="A table node,<one column per class>. It defines the nodes.")
]
FeaturesFile = Annotated[
    str | None, Option("--features", help="A table node,<one column per feature>.")
]
OutFolder = Annotated[str, Option("--out", help="The folder for the results.")]
ProbabilitiesFlag = Annotated[
    bool, Option("--probabilities", help="The --logits file holds probabilities.")
]
UndirectedFlag = Annotated[
    bool, Option("--undirected", help="Add each missing reverse edge, and merge repeats.")
]

_log = logging.getLogger("dcgc_jax")


class Tables(NamedTuple):
    """A user's graph and scores, in the order of the scores' file."""

    node_ids: tuple[str, ...]
    class_names: tuple[str, ...]
    scores: np.ndarray
    graph: Graph


def read_tables(
    edges: str, logits: str, features: str | None, probabilities: bool, undirected: bool
) -> Tables:
    """Read the files behind the options of these names."""
    node_ids, class_names, scores = read_scores(logits)
    if probabilities and (improper := improper_rows(scores)).any():
        at = int(improper.argmax())
        raise InputError(
            f"{logits}: the scores of node {node_ids[at]!r} have the sum {scores[at].sum():g} and "
            f"the minimum {scores[at].min():g}; with --probabilities they must be probabilities"
        )
    senders, receivers, weights = read_edges(edges, node_ids)
    nodes = None if features is None else _read_features(Path(features), node_ids)
    try:
        graph = make_graph(
            senders,
            receivers,
            n_node=len(node_ids),
            features=nodes,
            weights=weights,
            undirected=undirected,
        )
    except InputError as error:
        raise InputError(f"{edges}: {error} (counting the rows of {logits} from 0)") from error
    if not undirected and _is_one_way(senders, receivers, len(node_ids)):
        _log.info(
            "%s: no edge has its reverse; if direction means nothing, add --undirected", edges
        )
    return Tables(node_ids, class_names, scores, graph)


def _is_one_way(senders: np.ndarray, receivers: np.ndarray, n_node: int) -> bool:
    between = senders != receivers
    ends = senders[between], receivers[between]
    matrix = scipy.sparse.csr_array((np.ones(between.sum(), bool), ends), shape=(n_node, n_node))
    return matrix.nnz > 0 and matrix.multiply(matrix.T).nnz == 0


def _read_features(path: Path, node_ids: tuple[str, ...]) -> Any:
    ids, values = read_features(path)
    nodes = Names(node_ids, "node")
    if array_format(path):
        positions = nodes.positions(np.arange(len(ids)), path)
    else:
        positions = np.array([nodes.position(id_, path, i, "row") for i, id_ in enumerate(ids, 1)])
    if len(missing := np.setdiff1d(np.arange(len(node_ids)), positions)):
        raise InputError(f"{path}: node {node_ids[missing[0]]!r} has no row of features")
    return (values.tocsr() if scipy.sparse.issparse(values) else values)[np.argsort(positions)]


def check_folder(folder: str, kind: str, names: list[str], inputs: list[str | None]) -> Path:
    """The output folder, if writing `names` there harms no input and no other command's results."""
    out = Path(folder)
    if not folder or (os.path.exists(out) and not os.path.isdir(out)):
        raise InputError(f"--out: {folder!r} is not a folder")
    for path in (out / name for name in names):
        for given in filter(None, inputs):
            if os.path.exists(path) and os.path.exists(given) and path.samefile(given):
                raise InputError(f"--out: writing {path} would overwrite the input {given}")
        if os.path.isdir(path):
            raise InputError(f"--out: cannot write {path}: it is a folder")
    if os.path.exists(out / RESULTS) and _kind_of(out / RESULTS) != kind:
        raise InputError(
            f"--out: {out / RESULTS} does not come from this command; choose another folder"
        )
    return out


def _kind_of(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())["kind"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def write_outputs(
    out: Path, tables: Tables, probs: np.ndarray, result: Calibrated, report: dict[str, Any]
) -> None:
    """Write the probabilities, the edge weights and, last, `results.json`."""
    rows = ([node, *row] for node, row in zip(tables.node_ids, probs, strict=True))
    write_table(out / PROBABILITIES, ["node", *tables.class_names], rows)
    result.save_edge_weights(out / EDGE_WEIGHTS, tables.node_ids)
    facts = {
        "version": VERSION,
        "nodes": len(probs),
        "edges": len(result.edge_weights),
        "class_names": list(tables.class_names),
        "changed_predictions": count_changed(tables, probs),
        "explanation": result.explanation,
    }
    write_json(out / RESULTS, report | facts)


def count_changed(tables: Tables, probs: np.ndarray) -> int:
    """How many nodes are now predicted to have another class."""
    return int((probs.argmax(1) != tables.scores.argmax(1)).sum())
