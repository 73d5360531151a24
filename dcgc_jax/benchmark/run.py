"""Tasks × models: train, calibrate and score."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from dcgc_jax.benchmark.calibration import DEFAULT_METHODS
from dcgc_jax.benchmark.plan import Job, Plan
from dcgc_jax.benchmark.records import assess, describe, pooled
from dcgc_jax.benchmark.report.progress import stage
from dcgc_jax.benchmark.results import KIND, check_lists
from dcgc_jax.benchmark.task import Task
from dcgc_jax.benchmark.tasks import fingerprint, load_task
from dcgc_jax.benchmark.training import Run, train
from dcgc_jax.errors import InputError
from dcgc_jax.parallel import ON_ONE_DEVICE, choose_batching
from dcgc_jax.sweep.checkpoints import Checkpoints
from dcgc_jax.sweep.config import names
from dcgc_jax.sweep.results import FILE_NAME, FORMAT, Results, environment, write_json

Source: TypeAlias = str | os.PathLike[str] | Task
Folder: TypeAlias = str | os.PathLike[str] | None


def run_benchmark(
    task: Source | Sequence[Source],
    model: str | Iterable[str] = "gcn",
    *,
    scale: float = 1.0,
    epochs: int | None = None,
    seeds: Iterable[int] | None = None,
    folds: int | None = None,
    methods: str | Iterable[str] = DEFAULT_METHODS,
    width: int | None = None,
    depth: int | None = None,
    residual: bool | None = None,
    batch_norm: bool | None = None,
    graph_norm: bool | None = None,
    batching: str = "auto",
    data_dir: Folder = None,
    out: Folder = None,
    progress: bool = False,
) -> Results:
    """Train each model on each task, calibrate it, and score it on the test graphs.

    An option whose default is `None` keeps the published setting.

    Args:
        task: A name, a path or a `Task`, or a list of them.
        model: One name or several, or `all` for every model that fits each task.
        scale: The share of the data to use. Models and schedules stay as they are.
        epochs: The epoch cap.
        seeds: A run for each, on every fold.
        folds: Use only the first so many.
        methods: The calibration methods for classes. Regression gets conformal intervals.
        width: Of every layer.
        depth: The number of layers.
        residual: Add each layer's input to its output.
        batch_norm: Normalise each channel over the batch.
        graph_norm: Divide by the square root of the graph's size.
        batching: `vmap`, `map`, or `auto` to choose by the device.
        data_dir: The first place to look for data.
        out: A folder for `results.json`. Finished work is kept there, and the same call resumes.
        progress: Report on stderr.

    Returns:
        The contents of `results.json`.
    """
    if seeds is not None and (isinstance(seeds, str) or not isinstance(seeds, Iterable)):
        raise InputError(f"seeds: expected a list of integers, got {seeds!r}")
    for name, folder in (("data_dir", data_dir), ("out", out)):
        if not isinstance(folder, str | os.PathLike | None):
            raise InputError(f"{name}: expected a path, got {folder!r}")
    switches = {"width": width, "depth": depth, "residual": residual}
    switches |= {"batch_norm": batch_norm, "graph_norm": graph_norm}
    listed = None if seeds is None else tuple(seeds)
    plan = Plan(names("model", model), names("methods", methods), epochs, listed, folds, switches)
    batching = choose_batching(batching, ON_ONE_DEVICE)
    tasks = _load(task, scale, data_dir)
    jobs = [job for own in tasks for job in plan.jobs(own)]

    config: dict[str, Any] = {"tasks": [own.name for own in tasks], "scale": scale}
    config |= {"fingerprints": list(map(fingerprint, tasks)), **asdict(plan)}
    config |= config.pop("switches")
    config["models"] = names("model", [job.network.model for job in jobs])
    config = {key: np.asarray(value).tolist() for key, value in config.items()}
    checkpoints = Checkpoints(out, config)

    results: Results = {"format": FORMAT, "kind": KIND, "config": config}
    results |= {"environment": environment(batching), "tasks": list(map(describe, tasks))}
    results |= {"runs": [], "reliability": []}
    for job in jobs:
        name = f"task{config['tasks'].index(job.task.name)}-{job.network.model}"
        parts = _run_job(job, plan, name, checkpoints, out, batching, progress)
        results["runs"] += [record for part in parts for record in part["runs"]]
        n_seed = len({run.seed for run in job.runs})
        by_method = zip(*(part.get("reliability", ()) for part in parts), strict=True)
        results["reliability"] += [pooled(diagrams, n_seed) for diagrams in by_method]
    if out is not None:
        write_json(Path(out) / FILE_NAME, results)
    return results


def _load(sources: Any, scale: float, data_dir: Folder) -> list[Task]:
    if isinstance(sources, str) and "," in sources and not os.path.exists(sources):
        sources = [part.strip() for part in sources.split(",")]
    sources = sources if isinstance(sources, list | tuple) else [sources]
    tasks = [load_task(source, scale=scale, data_dir=data_dir) for source in sources]
    seen = [task.name for task in tasks]
    if not seen or len(set(seen)) < len(seen):
        raise InputError(f"task: expected tasks with distinct names, got {seen}")
    return tasks


def _run_job(
    job: Job,
    plan: Plan,
    name: str,
    checkpoints: Checkpoints,
    out: Folder,
    batching: str,
    show: bool,
) -> list[dict[str, Any]]:
    """Each run's entries, read from its checkpoint or computed and saved."""
    files = {run: f"{name}/scores-{run.seed}-{run.fold}" for run in job.runs}
    folder = None if out is None else Path(out, "checkpoints", name)
    parts: dict[Run, dict[str, Any]] = {}
    for run, file in files.items():
        if (part := checkpoints.load_part(file)) is not None:
            check_lists(f"{out}/checkpoints/{file}.json", part)
            parts[run] = part
    if len(parts) < len(job.runs):
        # Scores without this mark used batch norm's running statistics, and must not be mixed in.
        parts = {run: part for run, part in parts.items() if part.get("settled")}
    if pending := [run for run in job.runs if run not in parts]:
        title = f"{job.task.name} (scale {job.task.scale:g}), {job.network.model}"
        with stage(f"{title}: training", len(pending), show=show) as training:
            finished = train(
                *(job.task, job.network, job.schedule, pending),
                checkpoints=folder,
                progress=training.epoch,
                batching=batching,
            )
        with stage(f"{title}: calibrating", len(pending), show=show) as calibrating:
            for trained in finished:
                parts[trained.run] = assess(job, plan, trained) | {"settled": True}
                checkpoints.save_part(files[trained.run], parts[trained.run])
                calibrating.advance()
    return [parts[run] for run in job.runs]
