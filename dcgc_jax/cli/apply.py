"""`dcgc apply`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from rich.console import Console
from typer import Option

from dcgc_jax.api import load_calibrator
from dcgc_jax.cli import user_files as files
from dcgc_jax.data.tables.binary import array_format
from dcgc_jax.data.tables.names import key
from dcgc_jax.errors import InputError
from dcgc_jax.storage.files import replace_together

KIND = "application"
_OUTPUTS = [files.PROBABILITIES, files.EDGE_WEIGHTS, files.RESULTS]


def apply(
    calibrator: Annotated[str, Option(help="A calibrator.npz, as dcgc calibrate writes it.")],
    edges: files.EdgesFile,
    logits: files.LogitsFile,
    folder: files.OutFolder,
    features: files.FeaturesFile = None,
    probabilities: files.ProbabilitiesFlag = False,
    undirected: files.UndirectedFlag = False,
) -> None:
    """Apply a saved calibrator to new logits or a grown graph."""
    out = files.check_folder(folder, KIND, _OUTPUTS, [calibrator, edges, logits, features])
    fitted = load_calibrator(calibrator)
    tables = files.read_tables(edges, logits, features, probabilities, undirected)
    columns = _columns(logits, tables.class_names, fitted.class_names)
    try:
        result = fitted.apply(
            tables.graph,
            logits=tables.scores[:, columns],
            probabilities=probabilities,
            node_ids=tables.node_ids,
        )
    except InputError as error:
        raise InputError(f"{calibrator}: {error}") from error
    probs = result.probs[:, np.argsort(columns)]
    config = {"calibrator": calibrator, "edges": edges, "logits": logits, "features": features}
    options = {"method": fitted.method, "probabilities": probabilities, "undirected": undirected}
    with replace_together(out, _OUTPUTS) as new:
        files.write_outputs(new, tables, probs, result, {"kind": KIND, "config": config | options})

    console = Console(highlight=False)
    console.out(f"{fitted.method} on {len(probs):,} nodes and {len(result.edge_weights):,} edges")
    console.out(f"Predicted classes changed: {files.count_changed(tables, probs):,}")
    console.out(f"Wrote {', '.join(_OUTPUTS)} to {out}")


def _columns(path: str, found: tuple[str, ...], fitted: tuple[str, ...] | None) -> list[int]:
    """The column of each class of the fit: by name, or in order if either side has no names."""
    numbers = tuple(map(str, range(len(found))))
    column = {key(name): i for i, name in enumerate(found)}
    if fitted is not None and sorted(map(key, fitted)) == sorted(column):
        return [column[key(name)] for name in fitted]
    if fitted is None or fitted == numbers or (found == numbers and array_format(Path(path))):
        return list(range(len(found)))
    raise InputError(
        f"{path}: has the classes {', '.join(map(repr, found))}, "
        f"but the calibrator was fitted on {', '.join(map(repr, fitted))}"
    )
