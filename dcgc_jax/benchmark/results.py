"""What a benchmark's `results.json` must hold."""

import os

from dcgc_jax.benchmark.scores import METRICS
from dcgc_jax.runs.fields import Check, Field, optional
from dcgc_jax.runs.results import BINS, Results, read_results

KIND = "benchmark"


def _metric(field: Field) -> None:
    if field.text() not in METRICS:
        raise field.refuse(f"one of {', '.join(METRICS)}")


_NAMES = dict.fromkeys(("task", "model", "method"), Field.text)
_MEASURES = ("score", "ece", "ece_floor", "nll", "posterior_distance", "coverage", "interval_width")
_RUN: dict[str, Check] = {
    **_NAMES,
    **dict.fromkeys(("seed", "fold", "parameters", "epochs"), Field.whole),
    **dict.fromkeys(("scale", "seconds_per_epoch"), Field.number),
    **dict.fromkeys(("epoch_cap", "depth"), optional(Field.whole)),
    **dict.fromkeys(_MEASURES, optional(Field.number)),
    "metric": _metric,
    "residual": lambda field: field.typed(bool, "true or false"),
    "changes": lambda field: (field.typed(list, "a list"), [e.text() for e in field.elements()]),
    "note": optional(Field.text),
}
_TASK: dict[str, Check] = {
    **dict.fromkeys(("name", "level", "source"), Field.text),
    "scale": Field.number,
    "graphs": Field.whole,
    "references": lambda field: [field[rule].number() for rule in field.typed(dict, "an object")],
}
_DIAGRAM: dict[str, Check] = {**_NAMES, **dict.fromkeys(BINS, lambda field: field.array(20))}


def check_lists(results: Field) -> None:
    """Refuse `results` unless it has runs, and its runs, tasks and reliability bins are valid."""
    results["runs"].check_records(_RUN, required=True)
    for name, checks in (("tasks", _TASK), ("reliability", _DIAGRAM)):
        if name in results.value:
            results[name].typed(list, "a list")
            results[name].check_records(checks)


def load_results(path: str | os.PathLike[str]) -> Results:
    """Read and check a benchmark's `results.json`, given the file or its folder."""
    return read_results(path, KIND, check_lists)
