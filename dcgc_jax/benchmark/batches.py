"""Graphs as padded batches of a few fixed shapes. Built on the host; a `Batch` is a pytree."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from dcgc_jax.benchmark.task import Task
from dcgc_jax.benchmark.tasks.graphsets import starts
from dcgc_jax.graph import matmul, take, with_values
from dcgc_jax.kernels.sparsity import Sparsity, make_sparsity

# The share of a padded adjacency matrix that edges must fill for the dense product to be chosen.
_DENSE_FROM = {"cpu": 0.4}
_DENSE_FROM_ELSEWHERE = 0.02
EDGE_RUN = 1024
"""A large batch holds a whole number of runs of this many edges."""


class Shape(NamedTuple):
    """The padded numbers of nodes and edges."""

    nodes: int
    edges: int


@struct.dataclass
class Batch:
    """B graphs with N nodes and E edges in all, padding included. It holds no labels.

    Real nodes, edges and graphs come first. Edges are sorted by receiver.

    Attributes:
        nodes: [N, F] features or codes.
        edges: [E, F] features or codes, or None.
        weights: [E], each edge's factor on its message. Ones, unless replaced.
        n_node: [B]; 0 for padding.
        n_edge: [B].
        graph: [N], each node's graph.
        sparsity: The edges as a matrix whose rows are receivers.
        largest: No graph has more nodes.
        dense: Whether `aggregate` multiplies by dense adjacency matrices.
    """

    nodes: jax.Array
    edges: jax.Array | None
    weights: jax.Array
    n_node: jax.Array
    n_edge: jax.Array
    graph: jax.Array
    sparsity: Sparsity
    largest: int = struct.field(pytree_node=False)
    dense: bool = struct.field(pytree_node=False)

    @property
    def senders(self) -> jax.Array:
        return self.sparsity.forward.cols

    @property
    def receivers(self) -> jax.Array:
        return self.sparsity.forward.rows

    @property
    def node_mask(self) -> jax.Array:
        """[N] False on padding."""
        return jnp.arange(len(self.graph)) < self.n_node.sum()

    @property
    def edge_mask(self) -> jax.Array:
        """[E] False on padding."""
        return self.sparsity.forward.stored

    @property
    def degree(self) -> jax.Array:
        """[N] the number of incoming edges, whatever their weights."""
        return jnp.diff(self.sparsity.forward.indptr).astype(jnp.float32)

    def aggregate(self, x: jax.Array, factors: jax.Array | None = None) -> jax.Array:
        """[N, D]: row i is Σ_j w_ij · factor_ij · x_j over the edges j → i."""
        values = self.weights if factors is None else self.weights * factors
        if not self.dense:
            return matmul(with_values(self.sparsity, values), x)
        slots, n = self._slots(), self.largest
        cells = take(slots, self.receivers) * n + take(slots % n, self.senders)
        adjacency = jnp.zeros(len(self.n_node) * n * n, x.dtype)
        adjacency = adjacency.at[cells].add(jnp.where(self.edge_mask, values, 0))
        return self.unstack(adjacency.reshape(-1, n, n) @ self.stack(x))

    def mean(self, x: jax.Array) -> jax.Array:
        """`aggregate(x)` over the number of incoming edges; 0 where there is none."""
        return self.aggregate(x, take(1 / jnp.maximum(self.degree, 1), self.receivers))

    def pool(self, x: jax.Array) -> jax.Array:
        """[N, D] → [B, D]: the sum over each graph's nodes."""
        x = jnp.where(self.node_mask[:, None], x, 0)
        return jax.ops.segment_sum(x, self.graph, len(self.n_node), indices_are_sorted=True)

    def stack(self, x: jax.Array) -> jax.Array:
        """[N, D] → [B, largest, D], with zeros after each graph's nodes."""
        place = jnp.arange(self.largest)
        real = place < self.n_node[:, None]
        index = jnp.where(real, self._starts()[:, None] + place, 0)
        return jnp.where(real[..., None], take(x, index), 0)

    def unstack(self, x: jax.Array) -> jax.Array:
        """[B, largest, D] → [N, D], with zeros on padding."""
        rows = take(x.reshape(-1, x.shape[-1]), self._slots())
        return jnp.where(self.node_mask[:, None], rows, 0)

    def _starts(self) -> jax.Array:
        return jnp.cumsum(self.n_node) - self.n_node

    def _slots(self) -> jax.Array:
        """[N] each node's row in a flattened stack."""
        place = jnp.arange(len(self.graph)) - take(self._starts(), self.graph)
        return jnp.where(self.node_mask, self.graph * self.largest + place, 0)


class Batcher:
    """Cuts batches of at most `size` graphs out of a task.

    A batch takes the smallest of a few shapes that holds it. The shapes come from the sizes of all
    the task's graphs, so all seeds and folds share the compiled programs.

    Args:
        self_loops: Give each node that has none a self-loop, of weight 1 and with zero features.
        dense: Force dense or sparse aggregation. By default the density decides.
    """

    def __init__(
        self, task: Task, size: int, *, self_loops: bool = False, dense: bool | None = None
    ) -> None:
        data = task.graphs
        self._data, self._level, self._self_loops = data, task.level, self_loops
        self.size = min(size, max(len(part) for split in task.splits for part in split))
        self._node_starts, self._edge_starts = starts(data.n_node), starts(data.n_edge)
        self._counts = np.stack([data.n_node, data.n_edge + self_loops * data.n_node], axis=1)
        self._largest = int(data.n_node.max())
        self._shapes = _usual_shapes(self._counts, self.size)
        if dense is None:
            least = _DENSE_FROM.get(jax.default_backend(), _DENSE_FROM_ELSEWHERE)
            dense = bool(data.n_edge.mean() >= least * self._largest**2)
        self._dense = dense

    def shape(self, graphs: np.ndarray) -> Shape:
        """The shape that a batch of these graphs takes."""
        needed = self._counts[graphs].sum(0)
        shape = next((s for s in self._shapes if (needed <= s).all()), self._shapes[-1])
        while (needed > shape).any():
            shape = _rounded(np.multiply(shape, 1.5))
        return shape

    def cut(self, graphs: np.ndarray) -> list[np.ndarray]:
        """Runs of `size` graphs; the last may be shorter."""
        return [graphs[i : i + self.size] for i in range(0, len(graphs), self.size)]

    def pack(self, graphs: np.ndarray) -> Iterator[np.ndarray]:
        """Runs that fit the smallest shape, for evaluation, where batch size changes nothing."""
        while len(graphs):
            totals = np.cumsum(self._counts[graphs[: self.size]], axis=0)
            count = max(int((totals <= self._shapes[0]).all(1).sum()), 1)
            yield graphs[:count]
            graphs = graphs[count:]

    def batch(self, graphs: np.ndarray, shape: Shape | None = None) -> Batch:
        """The graphs with these indices.

        `sparsity.forward.origin` gives each edge's place among those graphs' edges, taken in the
        task's order. Added self-loops count after them, and padding has −1.
        """
        data, shape = self._data, shape or self.shape(graphs)
        n_node, n_edge = data.n_node[graphs], data.n_edge[graphs]
        shift = np.repeat(starts(n_node).astype(np.int32), n_edge)
        senders = self._of_edges(data.senders, graphs).astype(np.int32) + shift
        receivers = self._of_edges(data.receivers, graphs).astype(np.int32) + shift
        if self._self_loops:
            loops = np.setdiff1d(
                np.arange(n_node.sum(), dtype=np.int32), senders[senders == receivers]
            )
            senders, receivers = np.append(senders, loops), np.append(receivers, loops)
        # Left on the host: a step's call moves arrays far more cheaply.
        square = shape.nodes, shape.nodes
        sparsity = make_sparsity(receivers, senders, square, capacity=shape.edges, on_host=True)
        edges = None
        if data.edges is not None:
            edges = _pad(self._of_edges(data.edges, graphs), shape.edges)
            edges = edges[sparsity.forward.origin]
        graph = np.repeat(np.arange(len(graphs), dtype=np.int32), n_node)
        arrays: tuple = (
            _pad(self._of_nodes(data.nodes, graphs), shape.nodes),
            edges,
            np.ones(shape.edges, np.float32),
            _pad(n_node.astype(np.int32), self.size),
            _pad(n_edge.astype(np.int32), self.size),
            _pad(graph, shape.nodes, self.size - 1),
            sparsity,
        )
        return Batch(*arrays, min(self._largest, shape.nodes), self._dense)  # type: ignore[call-arg]

    def labels(self, graphs: np.ndarray, batch: Batch) -> np.ndarray:
        """A label per row of the batch's outputs. Padding holds −1, or NaN for regression."""
        labels = self._data.labels
        unknown = np.nan if labels.dtype.kind == "f" else -1
        if self._level == "graph":
            return _pad(labels[graphs], self.size, unknown)
        if self._level == "node":
            return _pad(self._of_nodes(labels, graphs), len(batch.graph), unknown)
        own = self._of_edges(labels, graphs)
        order = batch.sparsity.forward.origin[: batch.sparsity.forward.indptr[-1]]
        return _pad(_pad(own, len(order), unknown)[order], len(batch.weights), unknown)

    def _of_nodes(self, values: np.ndarray, graphs: np.ndarray) -> np.ndarray:
        return _runs(values, self._node_starts[graphs], self._data.n_node[graphs])

    def _of_edges(self, values: np.ndarray, graphs: np.ndarray) -> np.ndarray:
        return _runs(values, self._edge_starts[graphs], self._data.n_edge[graphs])


def _usual_shapes(counts: np.ndarray, size: int) -> list[Shape]:
    """A shape for nearly every random batch, and up to two smaller ones where they save enough."""
    mean, sd = size * counts.mean(0), np.sqrt(size) * counts.std(0)
    most = np.sort(counts, axis=0)[-size:].sum(0)
    shapes: list[Shape] = []
    # With few batches, compiling another shape takes longer than it saves.
    for spread in (4, 1.5, 0.3) if len(counts) >= 8 * size else (4,):
        shape = _rounded(np.minimum(mean + spread * sd, most))
        if not shapes or np.divide(shapes[0], shape).min() > 1.1:
            shapes.insert(0, shape)
    return shapes


def _rounded(sizes: np.ndarray) -> Shape:
    steps = np.array([8, EDGE_RUN if sizes[1] > 16 * EDGE_RUN else 8])
    return Shape(*(steps * np.maximum(np.ceil(sizes / steps), 1)).astype(int).tolist())


def _runs(values: np.ndarray, firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    ends = zip(firsts.tolist(), (firsts + counts).tolist(), strict=True)
    return np.concatenate([values[start:end] for start, end in ends])


def _pad(values: np.ndarray, size: int, fill: float = 0) -> np.ndarray:
    out = np.full((size, *values.shape[1:]), fill, values.dtype)
    out[: len(values)] = values
    return out
