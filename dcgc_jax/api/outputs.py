"""What applying a calibrator gives."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcgc_jax.data.tables.write import Coded, write_columns
from dcgc_jax.graph import Graph
from dcgc_jax.validation.ids import as_names


@dataclass(frozen=True, eq=False)
class Calibrated:
    """Calibrated predictions for every node, as NumPy arrays.

    Attributes:
        probs: [N, K].
        logits: [N, K], whose softmax is `probs`.
        edge_weights: [E], the method's multiplier for each edge; ones if it has none.
        explanation: Plain values that describe the fit; empty for most methods.
    """

    probs: np.ndarray
    logits: np.ndarray
    edge_weights: np.ndarray
    explanation: dict[str, Any]
    _graph: Graph = field(repr=False)

    def save_edge_weights(
        self, path: str | os.PathLike[str], node_ids: Sequence[object] | None = None
    ) -> None:
        """Write `source,target,weight,multiplier`, with the new weight, as CSV or `.parquet`."""
        ids = as_names("node_ids", node_ids, len(self.probs))
        ends = (Coded(ids, np.asarray(end)) for end in (self._graph.senders, self._graph.receivers))
        weights = np.asarray(self._graph.edges) * self.edge_weights
        header = ["source", "target", "weight", "multiplier"]
        write_columns(path, header, [*ends, weights, self.edge_weights])
