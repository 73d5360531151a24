"""`dcgc calibrate`."""

from typing import Annotated, Any

import numpy as np
from rich.console import Console
from scipy.special import softmax
from typer import Option

from dcgc_jax import api
from dcgc_jax.api.estimate import scores
from dcgc_jax.api.needs import check_method
from dcgc_jax.cli import user_files as files
from dcgc_jax.data.tables import read_labels
from dcgc_jax.errors import InputError
from dcgc_jax.report.terminal import print_table
from dcgc_jax.storage.files import replace_together
from dcgc_jax.validation.scores import log_probabilities

KIND = "calibration"
_OUTPUTS = [files.PROBABILITIES, files.EDGE_WEIGHTS, files.CALIBRATOR, files.RESULTS]
_FEW_NODES = 200
# Heading, scale and decimals.
_COLUMNS = {
    "ece": ("ECE %", 100, 2),
    "ece_floor": ("Floor %", 100, 2),
    "nll": ("NLL", 1, 4),
    "brier": ("Brier", 1, 4),
    "accuracy": ("Accuracy %", 100, 2),
}


def calibrate(
    edges: files.EdgesFile,
    logits: files.LogitsFile,
    labels: Annotated[str, Option(help="A table node,label[,split]; split is train, val or test.")],
    folder: files.OutFolder,
    method: Annotated[str, Option(help="Any method that works on logits alone.")] = "auto",
    features: files.FeaturesFile = None,
    probabilities: files.ProbabilitiesFlag = False,
    undirected: files.UndirectedFlag = False,
    keep_predictions: Annotated[
        bool, Option("--keep-predictions", help="Never change a node's predicted class.")
    ] = False,
    seed: Annotated[int, Option(help="Decides all that is random.")] = 0,
) -> None:
    """Calibrate your model's logits on your graph, from files."""
    check_method(method, has_model=False)
    out = files.check_folder(folder, KIND, _OUTPUTS, [edges, logits, labels, features])
    tables = files.read_tables(edges, logits, features, probabilities, undirected)
    classes, train, val, test = read_labels(labels, tables.node_ids, tables.class_names)
    if not val.any():
        raise InputError(
            f"{labels}: no node is in the val split; calibration needs labelled nodes that the "
            "model was not trained on"
        )
    result = api.calibrate(
        tables.graph,
        classes,
        val,
        logits=tables.scores,
        train_mask=train,
        method=method,
        seed=seed,
        keep_predictions=keep_predictions,
        probabilities=probabilities,
    )
    original = log_probabilities(tables.scores) if probabilities else tables.scores
    evaluation = _evaluate(result, original, classes, val, test)
    config = {"edges": edges, "logits": logits, "labels": labels, "features": features}
    options = {"method": method, "seed": seed, "keep_predictions": keep_predictions}
    report = {
        "kind": KIND,
        "config": config | options | {"probabilities": probabilities, "undirected": undirected},
        "splits": {"train": int(train.sum()), "val": int(val.sum()), "test": int(test.sum())},
        "evaluation": evaluation,
    }
    with replace_together(out, _OUTPUTS) as new:
        result.calibrator.save(
            new / files.CALIBRATOR, node_ids=tables.node_ids, class_names=tables.class_names
        )
        files.write_outputs(new, tables, result.probs, result, report)

    console = Console(highlight=False)
    console.out(
        f"{method} on {len(classes):,} nodes and {len(result.edge_weights):,} edges, "
        f"with {train.sum():,} training and {val.sum():,} validation labels",
        style="bold",
    )
    if "summary" in result.explanation:
        console.out(result.explanation["summary"])
    _print_evaluation(console, evaluation)
    console.out(f"Predicted classes changed: {files.count_changed(tables, result.probs):,}")
    console.out(f"Wrote {', '.join(_OUTPUTS)} to {out}")


def _evaluate(
    result: api.Calibration,
    logits: np.ndarray,
    labels: np.ndarray,
    val: np.ndarray,
    test: np.ndarray,
) -> dict[str, Any] | None:
    """Scores before and after: on the test nodes, or else by cross-validation."""
    if test.any():
        return {
            "source": "test",
            "nodes": int(test.sum()),
            "note": f"Measured on the {test.sum():,} test nodes.",
            "before": scores(softmax(logits[test], axis=1).astype(np.float32), labels[test]),
            "after": scores(result.probs[test], labels[test]),
        }
    if val.sum() < 2:
        return None
    estimate = result.estimate()
    return {
        "source": "cross-validation",
        "nodes": int(val.sum()),
        "note": f"There are no test labels. {estimate.note}",
        "before": estimate.before,
        "after": estimate.after,
    }


def _print_evaluation(console: Console, evaluation: dict[str, Any] | None) -> None:
    if evaluation is None:
        console.out("With no test labels and one validation node, the error cannot be estimated.")
        return
    console.out(f"\n{evaluation['note']}\n")
    rows = [
        [when, *(f"{evaluation[when][m] * scale:.{d}f}" for m, (_, scale, d) in _COLUMNS.items())]
        for when in ("before", "after")
    ]
    print_table(console, ["", *(heading for heading, *_ in _COLUMNS.values())], rows)
    console.out("\nFloor: the ECE that a perfectly calibrated model would show on these nodes.")
    if evaluation["nodes"] < _FEW_NODES:
        console.out("On so few nodes the ECE is mostly noise; go by the NLL.")
    if evaluation["after"]["nll"] > evaluation["before"]["nll"] + 1e-4:
        console.out("The NLL rose: on these nodes, calibration did not help.")
