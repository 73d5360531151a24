"""One cell of a sweep: every method for one data set, backbone and protocol."""

import math
from dataclasses import asdict
from typing import Any

from dcgc_jax.calibrators import get_calibrator, get_protocol
from dcgc_jax.graph import num_nodes
from dcgc_jax.runs.checkpoints import Checkpoints
from dcgc_jax.sweep.backbones import Backbones
from dcgc_jax.sweep.details import describe
from dcgc_jax.sweep.diagnostics import DIAGNOSTICS
from dcgc_jax.sweep.methods import Batch, MethodFitter
from dcgc_jax.sweep.progress import Stages
from dcgc_jax.sweep.scoring import score


def run_cell(
    backbones: Backbones, protocol: str, stages: Stages, checkpoints: Checkpoints
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The cell's entry in `cells` and its records in `runs`. Each finished method is saved."""
    data, config = backbones.data, backbones.config
    stages = stages.under(f"{data.name}, {backbones.model}, {protocol}")
    fitter = MethodFitter(backbones, get_protocol(protocol, config.edge_fit), stages)
    name = f"{backbones.name}-{protocol}"
    part = checkpoints.load_part(name) or {}
    for key in ("runs", "methods", "diagnostics", "training_seconds"):
        part.setdefault(key, {})

    def save() -> None:
        part["training_seconds"] |= backbones.seconds
        checkpoints.save_part(name, part)

    for method in config.methods:
        if method not in part["runs"]:
            fits = fitter.fit(method)
            part["runs"][method] = _records(method, fits, backbones)
            part["methods"][method] = {"seconds": fits.seconds, **describe(fits, backbones)}
            if explain := get_calibrator(method).explain:
                part["methods"][method]["explanations"] = [explain(f.state) for f in fits.values]
            save()
    for diagnostic in config.diagnostics:
        if diagnostic not in part["diagnostics"]:
            part["diagnostics"][diagnostic] = DIAGNOSTICS[diagnostic](backbones, fitter, stages)
            save()

    where = {"dataset": data.name, "model": backbones.model, "protocol": protocol}
    cell = where | {
        "fingerprint": data.fingerprint,
        "source": data.source,
        "nodes": num_nodes(data.graph),
        "edges": len(data.graph.senders),
        "class_names": list(data.class_names),
        "recipe": asdict(backbones.recipe),
        "training_seconds": part["training_seconds"],
        "methods": {method: part["methods"][method] for method in config.methods},
        "diagnostics": part["diagnostics"],
    }
    return cell, [where | record for method in config.methods for record in part["runs"][method]]


def _records(method: str, fits: Batch, backbones: Backbones) -> list[dict[str, Any]]:
    records = []
    for split, test in enumerate(backbones.splits.test):
        scores = [score(fits.at(split, r).logits, backbones.data, test) for r in range(fits.runs)]
        if not all(math.isfinite(value) for own in scores for value in own.values()):
            raise FloatingPointError(f"{method} gave non-finite logits on split {split}")
        records += [
            {"method": method, "split": split, "run": run, **scores[run % fits.runs]}
            for run in range(backbones.config.runs)
        ]
    return records
