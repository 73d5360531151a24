"""The input and output files that `dcgc calibrate` and `dcgc apply` share."""

import csv
import logging
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy.sparse
from typer import Option

from dcgc_jax.api import Calibrated
from dcgc_jax.data.tables.edges import edge_table
from dcgc_jax.data.tables.matrices import Scores, feature_table, score_table
from dcgc_jax.data.tables.table import USUAL, Columns
from dcgc_jax.data.tables.write import write_columns
from dcgc_jax.errors import InputError
from dcgc_jax.graph import Graph, make_graph
from dcgc_jax.kernels import backend
from dcgc_jax.runs.fields import Field
from dcgc_jax.runs.results import FILE_NAME as RESULTS
from dcgc_jax.runs.results import read_earlier, write_json
from dcgc_jax.validation.scores import improper_rows
from dcgc_jax.version import VERSION

CALIBRATOR = "calibrator.npz"


class Format(StrEnum):
    """The formats of the output tables."""

    csv = "csv"
    parquet = "parquet"

    def tables(self) -> list[str]:
        """The files of the probabilities and of the edge weights."""
        return [f"probabilities.{self}", f"edge_weights.{self}"]


def column_option(help: str) -> Any:
    """An option that names a column."""
    return Option(help=help, metavar="COLUMN", rich_help_panel="Columns")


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
FormatOption = Annotated[Format, Option("--format", help="The format of the output tables.")]
NodeColumn = Annotated[str | None, column_option("The ids, in every table of nodes.")]
SourceColumn = Annotated[str | None, column_option("Where each edge starts.")]
TargetColumn = Annotated[str | None, column_option("Where each edge ends.")]
WeightColumn = Annotated[str | None, column_option("The edges' weights.")]
ScoreColumns = Annotated[
    str | None, column_option("The classes in --logits, as A,B,…; quote a name that has a comma.")
]

_log = logging.getLogger("dcgc_jax")


class Tables(NamedTuple):
    """A user's graph and scores, in the order of the scores' file."""

    scores: Scores
    graph: Graph


def score_names(option: str | None) -> list[str] | None:
    """The names in `--score-columns`."""
    return next(csv.reader(option.splitlines(), skipinitialspace=True)) if option else None


def read_tables(
    edges: str,
    logits: str,
    features: str | None,
    probabilities: bool,
    undirected: bool,
    columns: Columns = USUAL,
) -> Tables:
    """Read the files behind the options of these names."""
    found = score_table(logits, columns)
    node_ids, scores = found.node_ids, found.values
    if probabilities and (improper := improper_rows(scores)).any():
        at = int(improper.argmax())
        raise InputError(
            f"{logits}: the scores of node {node_ids[at]!r} have the sum {scores[at].sum():g} and "
            f"the minimum {scores[at].min():g}; with --probabilities they must be probabilities, "
            f"so each of {list(found.class_names)[:20]} must be a class (see --score-columns)"
        )
    senders, receivers, weights, *_ = edge_table(edges, found.nodes, columns, typed=False)
    nodes = None if features is None else feature_table(features, found.nodes, columns)[1]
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
    return Tables(found, graph)


def _is_one_way(senders: np.ndarray, receivers: np.ndarray, n_node: int) -> bool:
    between = senders != receivers
    ends = senders[between], receivers[between]
    matrix = scipy.sparse.csr_array((np.ones(between.sum(), bool), ends), shape=(n_node, n_node))
    return matrix.nnz > 0 and matrix.multiply(matrix.T).nnz == 0


def check_folder(
    folder: str, kind: str, names: list[str], inputs: list[str | None]
) -> tuple[Path, list[str]]:
    """The output folder, if writing `names` there harms no input and no other command's results.

    Also gives the files to replace: `names`, and an earlier run's tables in another format.
    """
    out = Path(folder)
    if earlier := read_earlier(out / RESULTS):
        written = Field(earlier, out / RESULTS)["config"]["format"].text("csv")
        stale = [name for own in Format if own == written for name in own.tables()]
        names = [name for name in stale if name not in names] + names
    if not folder or (os.path.exists(out) and not os.path.isdir(out)):
        raise InputError(f"--out: {folder!r} is not a folder")
    for path in (out / name for name in names):
        for given in filter(None, inputs):
            if os.path.exists(path) and os.path.exists(given) and path.samefile(given):
                raise InputError(f"--out: writing {path} would overwrite the input {given}")
        if os.path.isdir(path):
            raise InputError(f"--out: cannot write {path}: it is a folder")
    if earlier and earlier.get("kind") != kind:
        raise InputError(
            f"--out: {out / RESULTS} does not come from this command; choose another folder"
        )
    return out, names


def write_outputs(
    out: Path,
    format: Format,
    tables: Tables,
    probs: np.ndarray,
    result: Calibrated,
    report: dict[str, Any],
) -> None:
    """Write the probabilities, the edge weights and, last, `results.json`."""
    (of_nodes, of_edges), scores = format.tables(), tables.scores
    write_columns(out / of_nodes, ["node", *scores.class_names], [scores.node_ids, *probs.T])
    result.save_edge_weights(out / of_edges, scores.node_ids)
    facts = {
        "version": VERSION,
        "kernels": backend(),
        "nodes": len(probs),
        "edges": len(result.edge_weights),
        "class_names": list(scores.class_names),
        "changed_predictions": count_changed(tables, probs),
        "explanation": result.explanation,
    }
    write_json(out / RESULTS, report | facts)


def count_changed(tables: Tables, probs: np.ndarray) -> int:
    """How many nodes are now predicted to have another class."""
    return int((probs.argmax(1) != tables.scores.values.argmax(1)).sum())
