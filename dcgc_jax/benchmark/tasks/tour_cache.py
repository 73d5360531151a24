"""Optimal tours, kept in the user's cache under a hash of their cities."""

import hashlib
import json
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcgc_jax.benchmark.tasks.places import cache_dir
from dcgc_jax.benchmark.tasks.tours import shortest_tour
from dcgc_jax.errors import InputError
from dcgc_jax.storage.files import saving_at_end, write_text

_FILE = "tsp-tours-v1.json"
_SECONDS_BETWEEN_SAVES = 30
_log = logging.getLogger("dcgc_jax")


def cached_tours(instances: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The optimal tour of each set of cities. An interrupted call keeps what it has solved."""
    path = cache_dir() / _FILE
    keys = [hashlib.sha256(c.astype("<f8").tobytes()).hexdigest()[:20] for c in instances]
    tours = _read(path)
    missing = {
        key: cities
        for key, cities in zip(keys, instances, strict=True)
        if not _is_tour(tours.get(key), len(cities))
    }
    if missing:
        _log.warning("Solving %d TSP instances; their tours are kept in %s", len(missing), path)
        tours |= _solve(missing, path)
    return [np.array(tours[key]) for key in keys]


def _solve(instances: dict[str, np.ndarray], path: Path) -> dict[str, list[int]]:
    solved: dict[str, list[int]] = {}
    saved_at = time.monotonic()
    with saving_at_end(lambda: _add(path, solved)):
        for key, cities in instances.items():
            solved[key] = shortest_tour(cities).tolist()
            if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                _log.warning("Solved %d of %d TSP instances", len(solved), len(instances))
                _add(path, solved)
                saved_at = time.monotonic()
    return solved


def _is_tour(value: Any, n_city: int) -> bool:
    return (
        isinstance(value, list)
        and all(type(city) is int for city in value)
        and sorted(value) == list(range(n_city))
    )


def _read(path: Path) -> dict[str, Any]:
    """An absent or damaged cache holds nothing."""
    try:
        tours = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return tours if isinstance(tours, dict) else {}


def _add(path: Path, solved: dict[str, list[int]]) -> None:
    """Read the file again first, as another process may have added to it."""
    try:
        write_text(path, json.dumps(_read(path) | solved, separators=(",", ":")))
    except InputError as error:
        _log.warning("%s; the tours will be solved again next time", error)
