"""Building a graph and checking it, once, on the host."""

from typing import Any, NamedTuple, TypeAlias

import jax
import jraph
import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCSR

from dcgc_jax.errors import InputError
from dcgc_jax.kernels.sparsity import Sparsity, make_sparsity
from dcgc_jax.validation.arrays import as_finite, as_numbers
from dcgc_jax.validation.limits import MAX_EDGES, MAX_NODES

Graph: TypeAlias = jraph.GraphsTuple


class EdgeIndex(NamedTuple):
    """What the kernels need to know about the edges. It is the graph's `globals`."""

    sparsity: Sparsity  # rows are receivers, columns are senders
    lacks_loop: jax.Array  # [N] 1.0 where the node has no self-loop, else 0.0
    in_degree: jax.Array  # [N] counts, as floats


def is_graph(x: Any) -> bool:
    return isinstance(x, jraph.GraphsTuple)


def num_nodes(graph: Graph) -> int:
    """The node count as a Python integer, also under `jit`."""
    return graph.globals.lacks_loop.shape[0]


def make_graph(
    senders: Any,
    receivers: Any,
    *,
    n_node: int,
    features: Any = None,
    weights: Any = None,
    undirected: bool = False,
) -> Graph:
    """Check the edges `senders[i] → receivers[i]` and build a `jraph.GraphsTuple` of them.

    Args:
        senders: [E] node indices.
        receivers: [E] node indices.
        n_node: The number of nodes.
        features: [N, F], dense or SciPy sparse. Becomes `graph.nodes`; sparse stays sparse.
        weights: [E] finite and not negative; ones by default. Becomes `graph.edges`.
        undirected: Merge repeated edges, keeping the first, and append each missing reverse edge.
            Otherwise the edges stay exactly as given.

    Raises:
        InputError: Naming the argument and the first bad value.
    """
    return indexed(host_graph(senders, receivers, n_node, features, weights, undirected))


def host_graph(
    senders: Any,
    receivers: Any,
    n_node: int,
    features: Any = None,
    weights: Any = None,
    undirected: bool = False,
) -> Graph:
    """As `make_graph`, but of NumPy's and SciPy's arrays, and without the kernels' index."""
    if isinstance(n_node, bool) or not isinstance(n_node, int | np.integer):
        raise InputError(f"n_node must be an integer, got {n_node!r}")
    n_node = int(n_node)
    if not 1 <= n_node <= MAX_NODES:
        raise InputError(f"n_node must be between 1 and {MAX_NODES:,}, got {n_node:,}")
    senders, receivers = _ends("senders", senders, n_node), _ends("receivers", receivers, n_node)
    if len(senders) != len(receivers):
        raise InputError(f"senders has {len(senders)} entries but receivers has {len(receivers)}")
    weights = _weights(weights, len(senders))
    nodes = None if features is None else check_features(features, n_node)
    if undirected:
        senders, receivers, weights = _mirror(senders, receivers, weights, n_node)
    lacks_loop = np.ones(n_node, np.float32)
    lacks_loop[senders[senders == receivers]] = 0
    return jraph.GraphsTuple(
        nodes=nodes,
        edges=weights,
        senders=senders,
        receivers=receivers,
        globals=EdgeIndex(None, lacks_loop, None),  # type: ignore[arg-type]
        n_node=np.array([n_node], np.int32),
        n_edge=np.array([len(senders)], np.int32),
    )


def indexed(graph: Graph) -> Graph:
    """A `host_graph` on the device, with the index that the kernels need."""
    n_node, nodes = num_nodes(graph), graph.nodes
    degree = np.bincount(graph.receivers, minlength=n_node).astype(np.float32)
    sparsity = make_sparsity(graph.receivers, graph.senders, (n_node, n_node))
    if scipy.sparse.issparse(nodes):
        parts = nodes.data, nodes.indices.astype(np.int32), nodes.indptr.astype(np.int32)
        nodes = BCSR(jax.device_put(parts), shape=nodes.shape)
    index = EdgeIndex(sparsity, graph.globals.lacks_loop, degree)
    return jax.device_put(graph._replace(nodes=nodes, globals=index))


def _ends(name: str, values: Any, n_node: int) -> np.ndarray:
    array = as_numbers(name, values)
    if array.ndim != 1:
        raise InputError(f"{name} must have shape [E], got {array.shape}")
    if len(array) > MAX_EDGES:
        raise InputError(f"{name} has {len(array):,} edges; the limit is {MAX_EDGES:,}")
    if array.dtype.kind == "b":
        raise InputError(f"{name} must hold node indices, got booleans")
    if array.dtype.kind != "f" and 0 <= array.min(initial=0) <= array.max(initial=0) < n_node:
        return array.astype(np.int32)
    bad = (array < 0) | (array >= n_node)
    if array.dtype.kind == "f":
        bad |= array != np.floor(array)
    if bad.any():
        at = int(bad.argmax())
        raise InputError(
            f"{name}[{at}] is {array[at]}, out of range: nodes are the integers 0 to {n_node - 1}"
        )
    return array.astype(np.int32)


def _weights(values: Any, n_edge: int) -> np.ndarray:
    if values is None:
        return np.ones(n_edge, np.float32)
    array = as_finite("weights", values)
    if array.shape != (n_edge,):
        raise InputError(f"weights must have shape ({n_edge},), one per edge, got {array.shape}")
    if (array < 0).any():
        at = int((array < 0).argmax())
        raise InputError(f"weights[{at}] is {array[at]:g}; edge weights cannot be negative")
    return array


def check_features(values: Any, n_node: int) -> Any:
    """Finite float32 [N, F], as an array or a CSR matrix."""
    if isinstance(values, BCSR):
        values = to_scipy(values)
    sparse = scipy.sparse.issparse(values)
    array = values if sparse else as_finite("features", values)
    if array.ndim != 2 or array.shape[0] != n_node:
        raise InputError(f"features must have shape ({n_node}, F), got {array.shape}")
    if not sparse:
        return array
    matrix = scipy.sparse.csr_array(array, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        entries = matrix.tocoo()
        at = int(np.isfinite(entries.data).argmin())
        place = f"features[{entries.row[at]}, {entries.col[at]}]"
        raise InputError(f"{place} is {entries.data[at]}; it must be a finite float32")
    return matrix


def to_scipy(matrix: BCSR) -> scipy.sparse.csr_array:
    """A host copy of sparse features."""
    parts = (np.array(part) for part in (matrix.data, matrix.indices, matrix.indptr))
    return scipy.sparse.csr_array(tuple(parts), shape=matrix.shape)


def _mirror(
    senders: np.ndarray, receivers: np.ndarray, weights: np.ndarray, n_node: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    senders, receivers = np.concatenate([senders, receivers]), np.concatenate([receivers, senders])
    weights = np.tile(weights, 2)
    pairs = senders.astype(np.int64) * n_node + receivers
    _, first, group = np.unique(pairs, return_index=True, return_inverse=True)
    clash = weights != weights[first][group]
    if clash.any():
        at = int(clash.argmax())
        raise InputError(
            f"weights: the undirected edge {senders[at]}–{receivers[at]} is given both "
            f"{weights[first[group[at]]]:g} and {weights[at]:g}"
        )
    first.sort()
    return senders[first], receivers[first], weights[first]
