"""`dcgc calibrate`."""

from typing import Annotated, Any

import numpy as np
from rich.console import Console
from scipy.special import log_softmax, softmax
from typer import Option

from dcgc_jax import api
from dcgc_jax.api.estimate import scores
from dcgc_jax.api.needs import check_method
from dcgc_jax.cli import user_files as files
from dcgc_jax.data.tables.labels import Labels, label_table
from dcgc_jax.data.tables.table import Columns
from dcgc_jax.display.units import UNITS
from dcgc_jax.errors import InputError
from dcgc_jax.report.terminal import print_table
from dcgc_jax.storage.files import replace_together
from dcgc_jax.validation.scores import log_probabilities

KIND = "calibration"
_FEW_NODES = 200
_MOST_GROUPS = 20
_COLUMNS = {metric: UNITS[metric] for metric in ("ece", "ece_floor", "nll", "brier", "accuracy")}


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
    format: files.FormatOption = files.Format.csv,
    node_column: files.NodeColumn = None,
    source_column: files.SourceColumn = None,
    target_column: files.TargetColumn = None,
    weight_column: files.WeightColumn = None,
    score_columns: files.ScoreColumns = None,
    label_column: Annotated[str | None, files.column_option("The labels.")] = None,
    split_column: Annotated[str | None, files.column_option("The split, in --labels.")] = None,
    group_column: Annotated[
        str | None, files.column_option("Groups in --labels, each scored on its test nodes.")
    ] = None,
) -> None:
    """Calibrate your model's logits on your graph, from files."""
    check_method(method, has_model=False)
    outputs = [*format.tables(), files.CALIBRATOR, files.RESULTS]
    own = Columns(
        node_column,
        label_column,
        split_column,
        source_column,
        target_column,
        weight_column,
        files.score_names(score_columns),
        group_column,
    )
    out, replaced = files.check_folder(folder, KIND, outputs, [edges, logits, labels, features])
    tables = files.read_tables(edges, logits, features, probabilities, undirected, own)
    given = tables.scores
    known = label_table(labels, given.nodes, given.class_names, own, multilabel=False)
    classes, (train, val, test) = known.labels, known.splits()
    original = log_probabilities(given.values) if probabilities else given.values
    given.check_classes(classes, original)
    if not val.any():
        raise InputError(
            f"{labels}: no node is in the val split; calibration needs labelled nodes that the "
            "model was not trained on"
        )
    result = api.calibrate(
        tables.graph,
        classes,
        val,
        logits=given.values,
        train_mask=train,
        method=method,
        seed=seed,
        keep_predictions=keep_predictions,
        probabilities=probabilities,
    )
    evaluation = _evaluate(result, original, classes, val, test)
    groups = _by_group(result, original, known, test)
    config = {"edges": edges, "logits": logits, "labels": labels, "features": features}
    options = {"method": method, "seed": seed, "keep_predictions": keep_predictions}
    options |= {"format": format.value, "columns": own._asdict()}
    report = {
        "kind": KIND,
        "config": config | options | {"probabilities": probabilities, "undirected": undirected},
        "splits": {"train": int(train.sum()), "val": int(val.sum()), "test": int(test.sum())},
        "evaluation": evaluation,
        "groups": groups,
    }
    with replace_together(out, replaced) as new:
        result.calibrator.save(
            new / files.CALIBRATOR, node_ids=given.node_ids, class_names=given.class_names
        )
        files.write_outputs(new, format, tables, result.probs, result, report)

    console = Console(highlight=False)
    console.out(
        f"{method} on {len(classes):,} nodes and {len(result.edge_weights):,} edges, "
        f"with {train.sum():,} training and {val.sum():,} validation labels",
        style="bold",
    )
    if "summary" in result.explanation:
        console.out(result.explanation["summary"])
    _print_evaluation(console, evaluation)
    if groups:
        rows = [
            [g["name"], f"{g['nodes']:,}", f"{g['before']:.4f}", f"{g['after']:.4f}"]
            for g in groups
        ]
        print_table(
            console, ["Group", "Test nodes", "NLL before", "NLL after"], rows[:_MOST_GROUPS]
        )
    elif group_column:
        console.out("No group has a test node, so none is scored.")
    console.out(f"Predicted classes changed: {files.count_changed(tables, result.probs):,}")
    console.out(f"Wrote {', '.join(outputs)} to {out}")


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


def _by_group(
    result: api.Calibration, logits: np.ndarray, known: Labels, test: np.ndarray
) -> list[dict[str, Any]]:
    """The NLL of each group's test nodes, before and after, with the largest groups first."""
    if known.groups is None:
        return []
    rows = np.flatnonzero(test & (known.groups >= 0))
    counts = np.bincount(groups := known.groups[rows])
    before, after = (
        np.bincount(groups, -log_softmax(z[rows], 1)[np.arange(len(rows)), known.labels[rows]])
        for z in (logits, result.logits)
    )
    return [
        {
            "name": known.group_names[g],
            "nodes": int(n),
            "before": before[g] / n,
            "after": after[g] / n,
        }
        for g in np.argsort(-counts, kind="stable")
        if (n := counts[g])
    ]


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
