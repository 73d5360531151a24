"""`dcgc apply`."""

from typing import Annotated

import numpy as np
from rich.console import Console
from typer import Option

from dcgc_jax.api import load_calibrator
from dcgc_jax.cli import user_files as files
from dcgc_jax.data.tables.binary import array_format
from dcgc_jax.data.tables.names import Names
from dcgc_jax.data.tables.table import Columns
from dcgc_jax.errors import InputError
from dcgc_jax.storage.files import replace_together

KIND = "application"


def apply(
    calibrator: Annotated[str, Option(help="A calibrator.npz, as dcgc calibrate writes it.")],
    edges: files.EdgesFile,
    logits: files.LogitsFile,
    folder: files.OutFolder,
    features: files.FeaturesFile = None,
    probabilities: files.ProbabilitiesFlag = False,
    undirected: files.UndirectedFlag = False,
    format: files.FormatOption = files.Format.csv,
    node_column: files.NodeColumn = None,
    source_column: files.SourceColumn = None,
    target_column: files.TargetColumn = None,
    weight_column: files.WeightColumn = None,
    score_columns: files.ScoreColumns = None,
) -> None:
    """Apply a saved calibrator to new logits or a grown graph."""
    outputs = [*format.tables(), files.RESULTS]
    own = Columns(
        node=node_column,
        source=source_column,
        target=target_column,
        weight=weight_column,
        scores=files.score_names(score_columns),
    )
    out, replaced = files.check_folder(folder, KIND, outputs, [calibrator, edges, logits, features])
    fitted = load_calibrator(calibrator)
    tables = files.read_tables(edges, logits, features, probabilities, undirected, own)
    columns = _columns(logits, tables.scores.class_names, fitted.class_names)
    try:
        result = fitted.apply(
            tables.graph,
            logits=tables.scores.values[:, columns],
            probabilities=probabilities,
            node_ids=tables.scores.node_ids,
        )
    except InputError as error:
        raise InputError(f"{calibrator}: {error}") from error
    probs = result.probs[:, np.argsort(columns)]
    config = {"calibrator": calibrator, "edges": edges, "logits": logits, "features": features}
    options: dict[str, object] = {
        "method": fitted.method,
        "probabilities": probabilities,
        "undirected": undirected,
    }
    options |= {"format": format.value, "columns": own._asdict()}
    with replace_together(out, replaced) as new:
        files.write_outputs(
            new, format, tables, probs, result, {"kind": KIND, "config": config | options}
        )

    console = Console(highlight=False)
    console.out(f"{fitted.method} on {len(probs):,} nodes and {len(result.edge_weights):,} edges")
    console.out(f"Predicted classes changed: {files.count_changed(tables, probs):,}")
    console.out(f"Wrote {', '.join(outputs)} to {out}")


def _columns(path: str, found: tuple[str, ...], fitted: tuple[str, ...] | None) -> list[int]:
    """The column of each class of the fit: by name, or in order if either side has no names."""
    numbers = tuple(map(str, range(len(found))))
    known = Names(found, "class")
    columns = [known.position(name) for name in fitted or () if name in known]
    if sorted(columns) == list(range(len(found))) and len(fitted or ()) == len(found):
        return columns
    if fitted is None or fitted == numbers or (found == numbers and array_format(path)):
        return list(range(len(found)))
    raise InputError(
        f"{path}: has the classes {', '.join(map(repr, found))}, "
        f"but the calibrator was fitted on {', '.join(map(repr, fitted))} (see --score-columns)"
    )
