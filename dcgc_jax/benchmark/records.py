"""From a trained run to its entries in `results.json`."""

from typing import Any

import numpy as np

from dcgc_jax.benchmark.methods import predict
from dcgc_jax.benchmark.models import count_parameters
from dcgc_jax.benchmark.plan import Job, Plan
from dcgc_jax.benchmark.problems import Problems, positions
from dcgc_jax.benchmark.scores import METRICS, class_scores, interval_scores
from dcgc_jax.benchmark.task import Task
from dcgc_jax.benchmark.training import Trained
from dcgc_jax.runs.results import BINS

Entry = dict[str, Any]


def describe(task: Task) -> Entry:
    """The task's entry under `tasks`."""
    facts = {key: getattr(task, key) for key in ("name", "level", "source", "references")}
    return facts | {"scale": float(task.scale), "graphs": len(task.graphs.n_node)}


def assess(job: Job, plan: Plan, trained: Trained) -> dict[str, list[Entry]]:
    """Fit and score each method: the run's entries under `runs` and under `reliability`."""
    task, sizes = job.task, job.network.architecture
    run = Problems(task, job.network, trained)
    rows = positions(task.graphs, task.level, run.split.test)
    labels, names = task.graphs.labels[rows], {"task": task.name, "model": job.network.model}
    scores: dict[str, Entry] = {}
    diagrams = []
    if task.regression:
        outputs = run.test.logits.astype(np.float64)
        plain = {"score": METRICS[task.metric](outputs, labels), "ece": None, "nll": None}
        errors = run.val.logits[:, 0] - run.labels(run.split.val), outputs[:, 0] - labels
        scores = {"uncalibrated": plain, "conformal": plain | interval_scores(*errors)}
    else:
        posterior = None if task.graphs.posterior is None else task.graphs.posterior[rows]
        for method in plan.methods:
            prediction = predict(run, method)
            found, bins = class_scores(task.metric, prediction, labels, posterior)
            scores[method] = {**found, "note": prediction.note or None}
            diagram = dict(zip(BINS, bins.tolist(), strict=True))
            diagrams.append({**names, "method": method, **diagram})
    common = {
        **trained.run._asdict(),
        "parameters": count_parameters(job.network, task),
        "scale": float(task.scale),
        "epochs": trained.epochs,
        "epoch_cap": plan.epochs and job.schedule.epochs,
        "seconds_per_epoch": trained.seconds_per_epoch,
        "depth": sizes.depth,
        "residual": sizes.residual,
        "changes": job.changes,
        "metric": task.metric,
    }
    records = [{**names, "method": method, **common, **own} for method, own in scores.items()]
    return {"runs": records, "reliability": diagrams}
