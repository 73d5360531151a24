"""What a training run is, what it carries between epochs, and the plateau schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import median
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dcgc_jax.benchmark.settings import Schedule

_GOOD = 1e-4  # the relative gain that makes an epoch good
_OVERFITTING = 1.25  # validation loss over training loss
_MAX_SECONDS = 48 * 3600


class Run(NamedTuple):
    """A seed for the first weights and the shuffling, and an index into `task.splits`."""

    seed: int
    fold: int = 0


class Epoch(NamedTuple):
    """One finished epoch. `seconds` covers training and validation, but not compilation."""

    train_loss: float
    val_loss: float
    rate: float
    seconds: float


class State(NamedTuple):
    """What a training step changes. Few long vectors compile and run faster than many arrays."""

    params: Any  # [P]
    batch_stats: Any  # [S]
    optimiser: Any


class VectorShapes(NamedTuple):
    """The structure and shapes of a pytree that is kept as one vector. Hashable."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, tree: Any) -> "VectorShapes":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(x.shape for x in leaves))

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def unpack(self, vector: Any) -> Any:
        bounds = pairwise(accumulate(map(math.prod, self.shapes), initial=0))
        leaves = (vector[a:b].reshape(s) for (a, b), s in zip(bounds, self.shapes, strict=True))
        return jax.tree.unflatten(self.structure, leaves)


def pack(tree: Any, xp: Any = jnp) -> Any:
    """The leaves as one float32 vector."""
    leaves = [xp.asarray(x, xp.float32).ravel() for x in jax.tree.leaves(tree)]
    return xp.concatenate(leaves) if leaves else xp.zeros(0, xp.float32)


class Snapshot(NamedTuple):
    """A run between two epochs: all that it needs to go on."""

    state: State
    history: tuple[Epoch, ...] = ()


@dataclass
class Running:
    """A run in progress. `now` is replaced whole, so an interrupt never finds it half changed."""

    run: Run
    now: Snapshot


class Trained(NamedTuple):
    """A run's final Flax variables and its epochs."""

    run: Run
    variables: dict[str, Any]
    history: tuple[Epoch, ...]

    @property
    def epochs(self) -> int:
        return len(self.history)

    @property
    def seconds_per_epoch(self) -> float:
        return median(epoch.seconds for epoch in self.history)


def next_rate(schedule: Schedule, history: Sequence[Epoch]) -> float | None:
    """The learning rate of the epoch after `history`, or None if training is over."""
    rate, best, bad = schedule.rate, math.inf, 0.0
    for epoch in history:
        weight = 1 if epoch.val_loss > _OVERFITTING * epoch.train_loss else schedule.share
        if epoch.val_loss < best * (1 - _GOOD):
            best, bad = epoch.val_loss, 0
        elif (bad := bad + weight) > schedule.patience:
            rate, bad = rate / 2, 0
    late = sum(epoch.seconds for epoch in history) > _MAX_SECONDS
    return None if rate < schedule.floor or len(history) >= schedule.epochs or late else rate
