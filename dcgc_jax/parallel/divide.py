"""Cutting a call's graph into equal runs of edges, on the host."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import jax
import numpy as np

from dcgc_jax.graph import Graph, Hop
from dcgc_jax.graph.build import is_graph
from dcgc_jax.kernels.sparsity import Sparsity, entries, make_sparsity


def _edge_arrays(x: Any) -> dict[str, Any]:
    """The fields of a dataclass whose metadata says that they have a value `per_edge`."""
    names = [f.name for f in fields(x) if f.metadata.get("per_edge")] if is_dataclass(x) else []
    return {name: getattr(x, name) for name in names if getattr(x, name) is not None}


class Divider:
    """Gives part i the edges from i · size on. The last parts are padded to that size."""

    def __init__(self, n_edge: int, n_part: int) -> None:
        self.size, self._n_part = max(-(-n_edge // n_part), 1), n_part
        self._known: dict[int, tuple[Any, list[Any]]] = {}

    def __call__(self, tree: Any) -> list[Any]:
        """One copy of `tree` per part. They share all that does not belong to an edge."""
        leaves, structure = jax.tree.flatten(
            tree, is_leaf=lambda x: is_graph(x) or isinstance(x, Hop) or bool(_edge_arrays(x))
        )
        columns = [self._divide(leaf) for leaf in leaves]
        return [jax.tree.unflatten(structure, own) for own in zip(*columns, strict=True)]

    def _divide(self, x: Any) -> list[Any]:
        for name, values in _edge_arrays(x).items():
            parts = zip(self(replace(x, **{name: None})), self._per_edge(values), strict=True)
            return [replace(rest, **{name: own}) for rest, own in parts]
        if isinstance(x, Hop):
            return [x._replace(sparsity=own) for own in self._once(x.sparsity, self._sparsity)]
        return self._once(x, self._graph) if is_graph(x) else [x] * self._n_part

    def _once(self, x: Any, divide: Callable[[Any], list[Any]]) -> list[Any]:
        if id(x) not in self._known:
            self._known[id(x)] = x, divide(x)
        return self._known[id(x)][1]

    def _per_edge(self, values: Any) -> list[Any]:
        padded = np.pad(np.asarray(values), (0, self.size * self._n_part - len(values)))
        return list(padded.reshape(self._n_part, self.size))

    def _graph(self, graph: Graph) -> list[Graph]:
        counts = np.clip(len(graph.senders) - self.size * np.arange(self._n_part), 0, self.size)
        return [
            graph._replace(
                edges=edges,
                senders=senders,
                receivers=receivers,
                globals=graph.globals._replace(sparsity=sparsity),
                n_edge=np.array([count], np.int32),
            )
            for edges, senders, receivers, sparsity, count in zip(
                *map(self._per_edge, (graph.edges, graph.senders, graph.receivers)),
                self._sparsity(graph.globals.sparsity),
                counts,
                strict=True,
            )
        ]

    def _sparsity(self, sparsity: Sparsity) -> list[Sparsity]:
        rows, cols, ids = entries(sparsity.forward)
        part, ids = np.divmod(ids, self.size)
        # Rounded up to four significant bits, so that most splits share a compiled program.
        most = int(np.bincount(part, minlength=1).max())
        step = 1 << max(most.bit_length() - 4, 0)
        capacity = min((most // step + 1) * step, self.size)
        shape = sparsity.forward.n_row, sparsity.transpose.n_row
        return [
            make_sparsity(rows[own], cols[own], shape, ids=ids[own], capacity=capacity)
            for own in (part == i for i in range(self._n_part))
        ]
