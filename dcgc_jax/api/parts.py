"""A subject cut down to the surroundings of some rows, or padded to a size that recurs."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from dcgc_jax.api.subject import Subject
from dcgc_jax.graph.build import host_graph


def surroundings(subject: Subject, rows: np.ndarray, hops: int) -> tuple[np.ndarray, Subject]:
    """The rows within `hops` edges of `rows`, either way, and a subject of those alone.

    An outermost node gets a loop in place of its edges, so that it keeps its degree.
    """
    graph, inside = subject.graph, np.zeros(len(subject.logits), bool)
    inside[rows], edges = True, np.zeros(0, np.intp)
    given = inside.copy()
    for _ in range(hops):
        edges = np.flatnonzero(inside.take(graph.senders) | inside.take(graph.receivers))
        inside[graph.senders[edges]] = inside[graph.receivers[edges]] = True
    if hops and subject.kind == "typed":
        inside |= subject.rows.reach(given)
    kept = np.flatnonzero(inside)
    position, loops = np.cumsum(inside, dtype=np.int32) - 1, np.arange(len(kept))
    senders, receivers = position[graph.senders[edges]], position[graph.receivers[edges]]
    missing: np.ndarray = np.zeros(len(kept))
    if hops:
        into = subject.edges_into(kept)
        missing = np.bincount(position[graph.receivers[into]], graph.edges[into], len(kept))
        missing = missing - np.bincount(receivers, graph.edges[edges], len(kept))
    parts = (senders, loops), (receivers, loops), (graph.edges[edges], missing.clip(0))
    senders, receivers, weights = map(np.concatenate, parts)
    features = None if graph.nodes is None else graph.nodes[kept]
    part = host_graph(senders, receivers, len(kept), features, weights)
    part.globals.lacks_loop[:] = graph.globals.lacks_loop[kept]
    own = subject.rows.take(kept) if subject.kind == "typed" else subject.rows
    return kept, replace(subject, graph=part, logits=subject.logits[kept], rows=own)


def _roomy(count: int) -> int:
    """The next power of two above `count`."""
    return max(1 << int(count).bit_length(), 256)


def padded(subject: Subject, edges: bool) -> Subject:
    """With isolated nodes and idle loops added, so that a compiled program serves many sizes."""
    graph, (n_row, n_column) = subject.graph, subject.logits.shape
    n_node, n_edge = _roomy(n_row), len(graph.senders) * edges
    extra = 0, (_roomy(n_edge) - n_edge) * edges
    ends = (np.pad(x[:n_edge], extra, constant_values=n_node - 1) for x in graph[2:4])
    receivers, senders = ends
    features = graph.nodes
    if scipy.sparse.issparse(features):
        features = features.copy()
        features.resize((n_node, features.shape[1]))
    elif features is not None:
        features = np.pad(features, ((0, n_node - n_row), (0, 0)))
    logits = np.concatenate([subject.logits, np.zeros((n_node - n_row, n_column), np.float32)])
    weights = np.pad(graph.edges[:n_edge], extra, constant_values=1)
    return replace(
        subject, graph=host_graph(senders, receivers, n_node, features, weights), logits=logits
    )
