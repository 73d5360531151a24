"""Receptive fields: the part of a graph that two layers need for a few target nodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.graph.build import Graph, num_nodes
from dcgc_jax.kernels import Matrix, take, with_weights
from dcgc_jax.kernels.sparsity import Sparsity, make_sparsity, pad

_PROBES = 4
_MARGIN = 1.15
_NEARLY_ALL = 0.9  # a neighbourhood this large is not worth a copy of its edges


class Hop(NamedTuple):
    """The edges from C source nodes into R target nodes. `None` stands for all nodes in order."""

    sparsity: Sparsity  # R × C; its origins are edge indices
    targets: jax.Array | None  # [R] node indices
    sources: jax.Array | None  # [C] node indices
    own: jax.Array | None  # [R] each target's position among the sources

    def matrix(self, edge_weights: jax.Array) -> Matrix:
        """This hop's block of the adjacency matrix with [E] `edge_weights`."""
        return with_weights(self.sparsity, edge_weights)


class Field(NamedTuple):
    """Two hops: all nodes → the targets' neighbourhood → the targets."""

    inner: Hop | None  # `None` if the neighbourhood is all nodes
    outer: Hop
    mask: jax.Array  # [R] False on padding

    def take(self, x: jax.Array) -> jax.Array:
        """The targets' rows of an [N, ...] array."""
        return take(x, self.outer.targets)

    def hops(self, graph: Graph) -> tuple[Hop, Hop]:
        """The inner and the outer hop."""
        return self.inner or whole(graph).outer, self.outer


def whole(graph: Graph) -> Field:
    """The field whose targets are all nodes."""
    hop = Hop(graph.globals.sparsity, None, None, None)
    return Field(hop, hop, jnp.ones(num_nodes(graph), bool))


def receptive_field(graph: Graph, mask: np.ndarray) -> Field:
    """The field of the nodes in a boolean [N] `mask`. Runs on the host.

    The padded sizes come from the graph and the number of targets, and grow only for a mask that
    does not fit. Random splits of one size thus share one compiled program, and a split's result
    does not depend on which other splits run beside it.
    """
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    degree = np.asarray(graph.globals.in_degree).astype(np.int64)
    n_node, n_target = len(mask), int(mask.sum())

    def reach(targets: np.ndarray) -> np.ndarray:
        near = targets.copy()
        near[senders[targets[receivers]]] = True
        return near

    def sizes(targets: np.ndarray) -> tuple[int, int, int]:
        near = reach(targets)
        return int(degree[targets].sum()), int(near.sum()), int(degree[near].sum())

    def hop(into: np.ndarray, column: np.ndarray, shape: tuple[int, int], size: int) -> Sparsity:
        ids, row = np.flatnonzero(into[receivers]), np.cumsum(into, dtype=np.int32) - 1
        return make_sparsity(
            row[receivers[ids]], column[senders[ids]], shape, ids=ids, capacity=size
        )

    rng = np.random.default_rng(0)
    typical = np.max([sizes(rng.permutation(n_node) < n_target) for _ in range(_PROBES)], axis=0)
    totals = len(senders), n_node, len(senders)
    n_outer, n_near, n_inner = map(_capacity, typical, sizes(mask), totals)
    targets, n_row, everyone = np.flatnonzero(mask), max(n_target, 1), np.arange(n_node)
    target_ids, real = jax.device_put((pad(targets, n_row), np.arange(n_row) < n_target))
    if n_near >= _NEARLY_ALL * n_node:
        outer = hop(mask, everyone, (n_row, n_node), n_outer)
        return Field(None, Hop(outer, target_ids, None, target_ids), real)
    near = reach(mask)
    position = np.cumsum(near) - 1
    inner = hop(near, everyone, (n_near, n_node), n_inner)
    outer = hop(mask, position, (n_row, n_near), n_outer)
    near_ids, own = jax.device_put((pad(everyone[near], n_near), pad(position[targets], n_row)))
    return Field(Hop(inner, near_ids, None, near_ids), Hop(outer, target_ids, near_ids, own), real)


def _capacity(typical: int, actual: int, total: int) -> int:
    size = int(typical * _MARGIN) + 64
    while size < actual:
        size = int(size * _MARGIN)
    return min(size, total)
