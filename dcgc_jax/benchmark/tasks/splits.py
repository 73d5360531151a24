"""Splitting graphs into parts, and shrinking the parts."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dcgc_jax.benchmark.task import Split, Task
from dcgc_jax.benchmark.tasks.graphsets import take
from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import File
from dcgc_jax.storage.text import open_lines

_log = logging.getLogger("dcgc_jax")


def stream(name: str, *indices: int) -> np.random.Generator:
    """Random numbers that depend on nothing but a purpose and a place."""
    seed = int.from_bytes(name.encode())
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=indices))


def scaled(sizes: Sequence[int], scale: float, minimum: int = 1) -> list[int]:
    """The sizes of a generated task's parts."""
    return [max(minimum, round(size * scale)) for size in sizes]


def consecutive(sizes: Sequence[int]) -> tuple[Split]:
    """The split of graphs that are stored part after part."""
    return (Split(*np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:2])),)


def deal(labels: np.ndarray, n_hand: int) -> np.ndarray:
    """[G] a hand for each graph. Hands differ by at most one graph, in all and in each class."""
    order = np.lexsort((stream("folds").random(len(labels)), labels))
    return np.argsort(order) % n_hand


def stratified_folds(labels: np.ndarray, n_fold: int) -> tuple[Split, ...]:
    """Fold k tests on hand k and validates on the next, a stratified share of the remainder."""
    hands = deal(labels, n_fold)
    turns = ((hands - fold) % n_fold for fold in range(n_fold))
    return tuple(Split(*map(np.flatnonzero, (turn > 1, turn == 1, turn == 0))) for turn in turns)


def read_indices(file: File, count: int, what: str) -> list[list[int]]:
    """Each line of an `.index` file of Dwivedi et al.: distinct numbers below `count`."""
    rows = []
    with open_lines(file) as lines:
        for number, line in enumerate(lines, 1):
            chosen: dict[int, None] = {}
            for cell in re.findall(r"[^,\s]+", line):
                i = int(cell) if re.fullmatch(r"[0-9]{1,18}", cell) else -1
                if not 0 <= i < count or i in chosen:
                    raise InputError(
                        f"{file}, line {number}: expected a new {what} number from 0 to "
                        f"{count - 1:,}, got {cell[:40]!r}"
                    )
                chosen[i] = None
            rows += [list(chosen)] if chosen else []
    if not rows:
        raise InputError(f"{file}: the file is empty")
    return rows


def choose(
    splits: Sequence[Split], strata: np.ndarray, scale: float
) -> tuple[np.ndarray, tuple[Split, ...]]:
    """Keep a share of the graphs, evenly from each part and stratum.

    Every part of every split keeps at least one graph of each stratum that it has.

    Returns:
        The [G] mask of the graphs kept, and the splits as indices into those graphs.
    """
    if scale == 1:
        return np.ones(len(strata), bool), tuple(splits)
    roles = np.zeros((len(splits), len(strata)), np.int8)
    for role, split in zip(roles, splits, strict=True):
        role[split.train], role[split.val], role[split.test] = 1, 2, 3
    luck = stream("scale").random(len(strata))
    order = np.lexsort((luck, strata, *roles))
    keep = np.zeros(len(strata), bool)
    keep[order] = np.diff(np.floor(np.arange(len(order) + 1) * scale + 0.5)) > 0
    for part in sorted((part for split in splits for part in split), key=len):
        lacking = part[~np.isin(strata[part], strata[part[keep[part]]])]
        lacking = lacking[np.argsort(luck[lacking])]
        keep[lacking[np.unique(strata[lacking], return_index=True)[1]]] = True
    if keep.sum() > 1.25 * scale * len(keep):
        _log.warning(
            "Scale %g keeps %d of %d graphs, so that no part of a split loses a class or is empty",
            *(scale, keep.sum(), len(keep)),
        )
    place = np.cumsum(keep) - 1
    return keep, tuple(Split(*(place[part[keep[part]]] for part in split)) for split in splits)


def share(source: str, keep: np.ndarray) -> str:
    """A task's source, with the number of graphs that `choose` has kept."""
    return source if keep.all() else f"{source}; {keep.sum():,} of {len(keep):,} graphs"


def shrink(task: Task, scale: float) -> Task:
    """A share of a checked task's graphs, stratified if graphs have classes."""
    if scale == 1:
        return task
    n_graph = len(task.graphs.n_node)
    if all(len(part) == 1 for split in task.splits for part in split):
        _log.warning("%s has one graph in each part and cannot be shrunk; using all", task.name)
        return replace(task, source=f"{task.source}; whole, as it cannot be shrunk")
    by_class = task.level == "graph" and not task.regression
    keep, splits = choose(task.splits, task.graphs.labels if by_class else np.zeros(n_graph), scale)
    return replace(
        task,
        graphs=take(task.graphs, task.level, keep),
        splits=splits,
        scale=task.scale * scale,
        source=share(task.source, keep),
        references={},  # They were scored on the whole test part.
    )
