"""What applying a calibrator gives."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dcgc_jax.api.drift import Drift
from dcgc_jax.api.findings import Origin, findings
from dcgc_jax.api.subject import Subject
from dcgc_jax.data.tables.write import Coded, write_columns
from dcgc_jax.graph import Graph, num_nodes
from dcgc_jax.validation.ids import as_names


@dataclass(frozen=True, eq=False)
class Calibrated:
    """Calibrated predictions, as NumPy arrays.

    Attributes:
        probs: [N, K]; [N] for a binary model.
        logits: Of the same shape, whose softmax or sigmoid is `probs`.
        edge_weights: [E], the method's multiplier for each edge; ones if it has none.
        explanation: Plain values that describe the fit; empty for most methods.
        task: `multiclass`, `binary` or `multilabel`.
        warnings: The messages of the call's warnings.
        drift: From `apply`: how the rows compare with those of the fit.
    """

    probs: np.ndarray
    logits: np.ndarray
    edge_weights: np.ndarray
    explanation: dict[str, Any]
    _graph: Graph = field(repr=False)
    _: KW_ONLY
    task: str = "multiclass"
    warnings: tuple[str, ...] = ()
    drift: Drift | None = None
    _raw: Any = field(default=None, repr=False)  # [N, K] uncalibrated logits
    _rows: np.ndarray | None = field(default=None, repr=False)  # `apply`'s nodes
    _origin: Origin | None = field(default=None, repr=False)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        labels: Any = None,
        mask: Any = None,
        groups: Any = None,
    ) -> Path:
        """Write one self-contained page that says whether calibration helped, and return its path.

        Args:
            path: The file, or a folder for `report.html`.
            labels: As for `calibrate`, with those of the rows to be scored.
            mask: The rows to score. Without it, a result of `calibrate` is cross-validated, and
                one of `apply` is scored on all `labels` that its fit did not see.
            groups: [N] a name or number for each row. Each group is scored apart.
        """
        from dcgc_jax.evaluation.page import write_report  # loads matplotlib

        return write_report(findings(self, labels, mask, groups), path)

    def save_edge_weights(
        self, path: str | os.PathLike[str], node_ids: Sequence[object] | None = None
    ) -> None:
        """Write `source,target,weight,multiplier`, with the new weight, as CSV or `.parquet`."""
        ids = as_names("node_ids", node_ids, num_nodes(self._graph))
        ends = (Coded(ids, np.asarray(end)) for end in (self._graph.senders, self._graph.receivers))
        weights = np.asarray(self._graph.edges) * self.edge_weights
        header = ["source", "target", "weight", "multiplier"]
        write_columns(path, header, [*ends, weights, self.edge_weights])


def outputs(
    subject: Subject,
    probs: np.ndarray,
    logits: np.ndarray,
    edge_weights: np.ndarray,
    explanation: dict[str, Any],
    warnings: list[str],
) -> dict[str, Any]:
    """The fields of a `Calibrated`."""
    if subject.task == "binary":
        probs, logits = probs[:, 0], logits[:, 0]
    return {
        "probs": probs,
        "logits": logits,
        "edge_weights": edge_weights,
        "explanation": explanation,
        "task": subject.task,
        "warnings": tuple(warnings),
        "_graph": subject.graph,
        "_raw": subject.logits,
    }
