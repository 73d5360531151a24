"""What a row of logits is about. The kind of rows decides which views `auto` has."""

from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from flax import struct

from dcgc_jax.problem.numerics import Array


class Rows(Protocol):
    """A pytree with all that views know of the rows, beside the graph."""

    @property
    def offers(self) -> frozenset[str]:
        """The needs of views that these rows meet."""
        ...


@struct.dataclass
class Nodes:
    """Row i is node i of the graph."""

    offers: ClassVar = frozenset({"nodes", "neighbours", "labels"})


@struct.dataclass
class Separate:
    """Rows without neighbours, such as whole graphs."""

    offers: ClassVar = frozenset({"labels"})


@struct.dataclass
class Batched:
    """The nodes, edges or graphs of many graphs, which the problem's graph joins into one.

    A fit serves other graphs than its own, so no label spreads along edges.

    Attributes:
        level: `node`, `edge` or `graph`.
        owners: [N] each row's graph. A graph's rows stay together in cross-validation.
        sizes: [G] the graphs' node counts.
    """

    level: str = struct.field(pytree_node=False)
    owners: Array
    sizes: Array

    @property
    def offers(self) -> frozenset[str]:
        own = {"node": ("neighbours",), "edge": ("edges",), "graph": ("labels",)}[self.level]
        return frozenset({"batched", *own})


class Subset(NamedTuple):
    """Some rows. It stands in for a `Field` where no model is run on a part of the graph."""

    targets: Array  # [R] row numbers
    mask: Array  # [R] False on padding

    @classmethod
    def under(cls, mask: np.ndarray) -> "Subset":
        """The rows of a boolean [N] `mask`. If it is empty, there is one row of padding."""
        targets = np.flatnonzero(mask) if mask.any() else np.zeros(1, int)
        return cls(targets, mask[targets])

    def take(self, x: Array) -> Array:
        """The targets' rows of an [N, ...] array."""
        return x[self.targets]
