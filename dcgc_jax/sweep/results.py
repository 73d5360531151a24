"""The `results.json` format."""

import json
import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

import jax

from dcgc_jax.errors import InputError
from dcgc_jax.storage.files import write_text
from dcgc_jax.version import VERSION

FORMAT = 1
FILE_NAME = "results.json"
CELL_KEYS = ("dataset", "model", "protocol")
METRICS = ("ece", "ece_floor", "nll", "brier", "accuracy")

Results: TypeAlias = dict[str, Any]


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content` atomically, under the current format version."""
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a file of `write_json`, refusing other files and later versions."""
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: damaged or not JSON: {error}") from error
    if not isinstance(content, dict) or "format" not in content:
        raise InputError(f"{path}: not a dcgc results file: it has no 'format'")
    if content["format"] != FORMAT:
        raise InputError(
            f"{path}: has format {content['format']!r}, but this release reads format {FORMAT}"
        )
    return content


def load_results(path: str | os.PathLike[str]) -> Results:
    """Read and check a sweep's `results.json`, given the file or its folder."""
    file = Path(path) / FILE_NAME if os.path.isdir(path) else Path(path)
    results = read_json(file)
    if results.get("kind") != "sweep":
        raise InputError(f"{file}: 'kind' is {results.get('kind')!r}, not 'sweep'")
    runs = results.get("runs")
    if not isinstance(runs, list) or not runs or not isinstance(results.get("config"), dict):
        raise InputError(f"{file}: needs a 'config' object and a non-empty list of 'runs'")
    expected: dict[str, Any] = dict.fromkeys((*CELL_KEYS, "method"), str)
    expected |= {"split": int, "run": int} | dict.fromkeys(METRICS, int | float)
    for index, record in enumerate(runs):
        for key, kind in expected.items():
            value = record.get(key) if isinstance(record, dict) else None
            if not isinstance(value, kind) or (key in METRICS and not 0 <= value < float("inf")):  # type: ignore[operator]
                raise InputError(f"{file}: runs[{index}] has no valid {key!r}: got {value!r}")
    return results


def environment(batching: str) -> dict[str, Any]:
    """What a results file records of the versions and the machine."""
    return {
        "dcgc_jax": VERSION,
        "jax": metadata.version("jax"),
        "python": platform.python_version(),
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "cores": os.cpu_count(),
        "batching": batching,
    }
