"""What a sweep's `results.json` must hold."""

import os
from functools import partial

from dcgc_jax.runs.fields import MAX_VALUE, Check, Field
from dcgc_jax.runs.results import Results, read_results

KIND = "sweep"
METRICS = ("ece", "ece_floor", "nll", "brier", "accuracy")


def upper_bound(key: str) -> float:
    return MAX_VALUE if key in ("count", "nll", "brier") else 1.001


_RECORD: dict[str, Check] = {
    **dict.fromkeys(("dataset", "model", "protocol", "method"), Field.text),
    **dict.fromkeys(("split", "run"), Field.whole),
    **{key: partial(Field.number, most=upper_bound(key)) for key in METRICS},
}


def check_runs(results: Field) -> None:
    results["runs"].check_records(_RECORD, required=True)


def load_results(path: str | os.PathLike[str]) -> Results:
    """Read and check a sweep's `results.json`, given the file or its folder."""

    def check(results: Field) -> None:
        results["config"].typed(dict, "an object")
        check_runs(results)

    return read_results(path, KIND, check)
