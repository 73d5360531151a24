"""Other libraries' graphs as ours. Directions, weights, repeats and self-loops all stay."""

from typing import Any

import jax
import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCSR

from dcgc_jax.errors import InputError, warn
from dcgc_jax.graph import Graph, make_graph, num_nodes
from dcgc_jax.graph.build import EdgeIndex
from dcgc_jax.kernels.sparsity import entries
from dcgc_jax.validation.arrays import as_numbers, is_instance, to_host


def as_graph(graph: Any, *, n_node: int | None = None) -> Graph:
    """Convert and check a graph. The result's edge order is that of every per-edge array.

    Args:
        graph: A graph of `make_graph`; a `jraph.GraphsTuple`; a PyG `Data`; a NetworkX graph; a
            square SciPy sparse matrix with sources as rows; or an edge index, [2, E] or [E, 2].
        n_node: The number of nodes, for an edge index or a `Data` that does not state it.

    Raises:
        InputError: If the type is none of these, or an edge or a weight is invalid.
    """
    if is_instance(graph, "jraph", "GraphsTuple"):
        return graph if _is_intact(graph) else _from_jraph(graph)
    if is_instance(graph, "torch_geometric.data", "Data"):
        return _from_pyg(graph, n_node)
    if is_instance(graph, "networkx", "Graph"):
        return _from_networkx(graph)
    graph = to_host(graph)
    if scipy.sparse.issparse(graph):
        return _from_scipy(graph)
    if isinstance(graph, list | tuple):
        return _from_edge_index([to_host(part) for part in graph], n_node)
    if hasattr(graph, "__array__"):
        return _from_edge_index(graph, n_node)
    raise InputError(
        "graph must come from make_graph, or be an edge index, a SciPy sparse matrix, a "
        f"jraph.GraphsTuple, a NetworkX graph or a PyG Data; got {type(graph).__name__}"
    )


def _from_edge_index(values: Any, n_node: int | None) -> Graph:
    edges = as_numbers("graph", values)
    if edges.ndim != 2 or 2 not in edges.shape:
        raise InputError(
            f"graph: an edge index has shape (2, E) or (E, 2), got {edges.shape}; "
            "give an adjacency matrix as scipy.sparse.csr_array(matrix)"
        )
    if n_node is None:
        raise InputError("graph: an edge index does not tell the number of nodes; give n_node")
    senders, receivers = edges if len(edges) == 2 else edges.T
    return make_graph(senders, receivers, n_node=n_node)


def _from_scipy(matrix: Any) -> Graph:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"graph: an adjacency matrix must be square, got shape {matrix.shape}")
    coo = matrix.tocoo()
    return make_graph(coo.row, coo.col, n_node=matrix.shape[0], weights=coo.data)


def _is_intact(graph: Graph) -> bool:
    """Whether `make_graph` could have built it. After `_replace`, its index may be out of date."""
    if not isinstance(graph.globals, EdgeIndex) or np.sum(graph.n_node) != num_nodes(graph):
        return False
    (rows, cols, origin), nodes = entries(graph.globals.sparsity.forward), graph.nodes
    per_edge = graph.senders, graph.receivers, graph.edges
    if not all(isinstance(x, jax.Array) and x.shape == origin.shape for x in per_edge):
        return False
    senders, receivers, weights = map(np.asarray, per_edge)
    if nodes is not None and not (
        isinstance(nodes, jax.Array | BCSR)
        and nodes.shape[:-1] == (num_nodes(graph),)
        and np.isfinite(nodes.data if isinstance(nodes, BCSR) else nodes).all()
    ):
        return False
    return (
        np.array_equal(senders[origin], cols)
        and np.array_equal(receivers[origin], rows)
        and weights.dtype == np.float32
        and bool(((weights >= 0) & (weights < np.inf)).all())
    )


def _from_jraph(graph: Graph) -> Graph:
    none = np.zeros(0, int)
    senders, receivers = (none if e is None else e for e in (graph.senders, graph.receivers))
    scalar = getattr(graph.edges, "shape", None) in ((len(senders),), (len(senders), 1))
    return make_graph(
        senders,
        receivers,
        n_node=int(np.sum(graph.n_node)),
        features=_features(graph.nodes),
        weights=np.ravel(graph.edges) if scalar else None,
    )


def _from_pyg(data: Any, n_node: int | None) -> Graph:
    if data.edge_index is None:
        raise InputError("graph: the Data has no edge_index; a sparse adj_t is not supported")
    edges, weights = to_host(data.edge_index), to_host(data.edge_weight)
    if edges.ndim != 2 or len(edges) != 2:
        raise InputError(f"graph.edge_index must have shape (2, E), got {edges.shape}")
    if n_node is None or data.x is not None or "num_nodes" in data:
        n_node = data.num_nodes
    return make_graph(
        *edges,
        n_node=n_node,
        features=_features(to_host(data.x)),
        weights=None if weights is None else weights.ravel(),
    )


def _features(nodes: Any) -> Any:
    """Node data counts as features if it is one matrix."""
    return nodes if getattr(nodes, "ndim", None) == 2 else None


def _from_networkx(graph: Any) -> Graph:
    nodes, numbers = list(graph), list(range(len(graph)))
    if nodes != numbers and set(nodes) == set(numbers):
        warn(
            "graph: the nodes are 0 to N − 1 but were not added in that order; "
            "node i is taken to be row i of the logits and labels"
        )
        nodes = numbers
    row = {node: i for i, node in enumerate(nodes)}
    edges = [(row[u], row[v], w) for u, v, w in graph.edges(data="weight", default=1.0)]
    if not graph.is_directed():
        edges += [(v, u, w) for u, v, w in edges if u != v]
    senders, receivers, weights = ([edge[i] for edge in edges] for i in range(3))
    return make_graph(senders, receivers, n_node=len(nodes), weights=weights)
