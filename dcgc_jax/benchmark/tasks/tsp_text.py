"""TSP text files. A line is `x1 y1 … xn yn output t1 … tn t1`, with cities counted from 1."""

from typing import NamedTuple

import numpy as np

from dcgc_jax.data.formats.numbers import filled, first_word
from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import first_non_finite, non_finite
from dcgc_jax.storage.streams import File
from dcgc_jax.storage.text import open_lines


class Instance(NamedTuple):
    """[n, 2] coordinates, and the [n] cities of the tour, counted from 0."""

    cities: np.ndarray
    tour: np.ndarray


def holds_instances(path: File) -> bool:
    """Whether a file starts as a TSP file does."""
    with open_lines(path) as lines:
        return any("output" in line.split() for _, line in zip(range(5), lines, strict=False))


def read_instances(path: File) -> list[Instance]:
    """Read and check every line."""
    instances = []
    with open_lines(path) as lines:
        for number, line in filled(lines):
            try:
                instances.append(_parse(line.split()))
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from error
    if not instances:
        raise InputError(f"{path}: the file is empty")
    return instances


def _parse(cells: list[str]) -> Instance:
    if "output" not in cells:
        raise InputError("expected `x1 y1 … xn yn output t1 … tn t1`, but there is no `output`")
    at = cells.index("output")
    if (word := first_word(cells[:at] + cells[at + 1 :])) is not None:
        raise InputError(f"expected a number, got {word!r}")
    coordinates, tour = np.array(cells[:at], float), np.array(cells[at + 1 :], float)
    if (place := first_non_finite(coordinates)) is not None:
        raise InputError(non_finite(coordinates[place]))
    n_city, odd = divmod(at, 2)
    if odd or n_city < 3:
        raise InputError(f"expected x and y of at least 3 cities, got {at} numbers")
    if len(tour) != n_city + 1:
        raise InputError(f"a tour of {n_city} cities has {n_city + 1} stops, got {len(tour)}")
    if (missed := np.setdiff1d(np.arange(1, n_city + 1), tour[:-1])).size:
        raise InputError(f"the tour misses city {missed[0]}; cities count from 1")
    if tour[0] != tour[-1]:
        raise InputError(f"the tour starts at city {tour[0]:g}, but ends at {tour[-1]:g}")
    return Instance(coordinates.reshape(-1, 2), tour[:-1].astype(np.int64) - 1)
