"""Counting the short walks between pairs of nodes, at a bounded cost for each pair.

No walk passes through an end of its pair, and an end's degree leaves the other end out. So every
count is exactly what it would be in the graph without the pair's own edge.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

MAX_NEIGHBOURS = 256  # of one end; those of lowest degree say most, and stand for the rest
MAX_WALKS = 512  # of two steps from one end, again through the neighbours of lowest degree
_CHUNK = 8192  # pairs


class Adjacency:
    """Who points to whom, without weights, repeats or self-loops."""

    def __init__(self, senders: np.ndarray, receivers: np.ndarray, n_node: int) -> None:
        real = senders != receivers
        self.matrix = csr_array((real[real], (senders[real], receivers[real])), (n_node, n_node))
        self.degree = np.diff(self.matrix.indptr)
        self.share = 1 / np.maximum(self.degree, 1, dtype=np.float32)

    @cached_property
    def _keys(self) -> np.ndarray:
        keys = rows_of(self.matrix) << 32 | self.matrix.indices
        return np.append(keys, np.iinfo(np.int64).max)

    def has(self, senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
        wanted = senders.astype(np.int64) << 32 | receivers
        return self._keys[np.searchsorted(self._keys, wanted)] == wanted

    def degree_without(self, ends: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How many nodes each end points to, beside the other end."""
        return (self.degree[ends] - self.has(ends, others)).astype(np.float32)


class Side(NamedTuple):
    """Where walks lead from one end of some pairs. A sample's weights make up for the rest."""

    ends: np.ndarray  # [P]
    near: csr_array  # [P, N] 1 for each neighbour
    far: csr_array  # [P, N] after two steps: the sum of 1 / degree over the nodes between

    def mean(self, x: np.ndarray) -> np.ndarray:
        """[N, D] → [P, D]: the mean over each end's neighbours; zeros if it has none."""
        return self.near @ x / np.maximum(self.near.sum(1), 1)[:, None]


def rows_of(matrix: csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int64), np.diff(matrix.indptr))


def _running(matrix: csr_array, values: np.ndarray) -> np.ndarray:
    """The running sum of one value per entry, within each row."""
    total = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
    return total[1:] - np.repeat(total[matrix.indptr[:-1]], np.diff(matrix.indptr))


def _only(matrix: csr_array, keep: np.ndarray, totals: np.ndarray) -> csr_array:
    """The entries under `keep`, which share their row's total equally."""
    starts = np.concatenate([[0], np.cumsum(keep)])[matrix.indptr].astype(matrix.indices.dtype)
    counts = np.diff(starts)
    values = np.repeat(totals / np.maximum(counts, 1), counts).astype(np.float32)
    return csr_array((values, matrix.indices[keep], starts), matrix.shape)


def _by_degree(graph: Adjacency, nodes: np.ndarray) -> csr_array:
    """The first neighbours of `nodes` by rising degree, and one to spare for the other end."""
    lists = graph.matrix[nodes]
    order = np.argsort(rows_of(lists) << 32 | graph.degree[lists.indices], kind="stable")
    lists = csr_array((lists.data, lists.indices[order], lists.indptr), lists.shape)
    return _only(lists, _running(lists, lists.data) <= MAX_NEIGHBOURS + 1, graph.degree[nodes])


def sides(
    graph: Adjacency, senders: np.ndarray, receivers: np.ndarray
) -> Iterator[tuple[Side, Side]]:
    """The two sides of the pairs in an undirected graph, a chunk of pairs at a time."""
    nodes = np.unique(np.concatenate([senders, receivers]))
    lists, steps = _by_degree(graph, nodes), graph.matrix.astype(np.float32)
    for start in range(0, len(senders), _CHUNK):
        pairs = np.stack([senders[start : start + _CHUNK], receivers[start : start + _CHUNK]])
        # An end has the same side in all its pairs that are no edge, so that is found once.
        others = np.where(graph.has(*pairs), pairs[::-1] + 1, 0)
        keys, places = np.unique(pairs.astype(np.int64) << 32 | others, return_inverse=True)
        ends, barred = keys >> 32, (keys & 0xFFFFFFFF) - 1
        own, degree = lists[np.searchsorted(nodes, ends)], graph.degree[ends] - (barred >= 0)
        allowed = own.indices != barred[rows_of(own)]
        near = _only(own, allowed & (_running(own, allowed) <= MAX_NEIGHBOURS), degree)
        via = _only(near, _running(near, graph.degree[near.indices]) <= MAX_WALKS, degree)
        via.data *= graph.share[via.indices]
        far = via @ steps
        first, second = (Side(ends[at], near[at], far[at]) for at in places.reshape(2, -1))
        yield first, second


def count_walks(graph: Adjacency, first: Side, second: Side) -> np.ndarray:
    """[3, P]: the walks of 2, 3 and 4 steps, each divided by the degrees of the nodes between."""
    middle = first.far * second.far
    rows = rows_of(middle)
    middle.data *= (middle.indices != first.ends[rows]) & (middle.indices != second.ends[rows])
    three = (first.far * second.near @ graph.share + first.near * second.far @ graph.share) / 2
    return np.stack([first.near * second.near @ graph.share, three, middle @ graph.share])
