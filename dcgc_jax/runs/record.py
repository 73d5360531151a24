"""An output folder that belongs to one configuration: its checkpoints, then its results."""

import json
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from dcgc_jax.errors import InputError
from dcgc_jax.kernels import backend
from dcgc_jax.runs.checkpoints import Checkpoints
from dcgc_jax.runs.results import FILE_NAME, FORMAT, Results, read_earlier, write_json
from dcgc_jax.version import VERSION

CHECKPOINTS = "checkpoints"
_CLAIM = Path(CHECKPOINTS, "config.json")


@contextmanager
def recording(
    kind: str, config: dict[str, Any], batching: str, out: str | os.PathLike[str] | None
) -> Iterator[tuple[Results, Checkpoints]]:
    """Yield results to fill in, and checkpoints. The results are written once the block has ended.

    `config` is all that decides the numbers. A folder that holds another one is refused.
    """
    if out is not None:
        _claim(Path(out), json.loads(json.dumps(config)))
    environment = {
        "dcgc_jax": VERSION,
        "jax": jax.__version__,
        "python": platform.python_version(),
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "cores": os.cpu_count(),
        "batching": batching,
        "kernels": backend(),
    }
    results = {"format": FORMAT, "kind": kind, "config": config, "environment": environment}
    yield results, Checkpoints(None if out is None else Path(out, CHECKPOINTS))
    if out is not None:
        write_json(Path(out, FILE_NAME), results)


def earlier_config(out: str | os.PathLike[str] | None) -> dict[str, Any] | None:
    """The configuration that the folder belongs to, if it has been used."""
    return None if out is None else next((found for _, found in _configs(Path(out))), None)


def _configs(out: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    for file in (out / FILE_NAME, out / _CLAIM):
        if (earlier := read_earlier(file)) is not None:
            yield file, earlier["config"] if isinstance(earlier.get("config"), dict) else {}


def _claim(out: Path, config: dict[str, Any]) -> None:
    claim = out / _CLAIM
    for file, found in _configs(out):
        for key, wanted in config.items():
            if found.get(key) != wanted:
                raise InputError(
                    f"{file}: holds a different configuration ({key} is {found.get(key)!r} there "
                    f"and {wanted!r} here); choose another output folder"
                )
    if not os.path.exists(claim) and any(claim.parent.glob("[!.]*")):
        raise InputError(f"{claim.parent}: holds files but no config.json; use another folder")
    write_json(claim, {"config": config})
