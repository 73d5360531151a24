"""A fitted calibrator, and applying it to new logits or a grown graph."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dcgc_jax.api import programs
from dcgc_jax.api.outputs import Calibrated
from dcgc_jax.api.storage import Record, read_calibrator, write_calibrator
from dcgc_jax.api.subject import Subject, make_subject
from dcgc_jax.calibrators import Calibrator, get_calibrator
from dcgc_jax.data.tables.names import key
from dcgc_jax.errors import InputError, warn
from dcgc_jax.interop.named import as_texts, by_rows, check_class_order
from dcgc_jax.validation.alignment import is_shuffled
from dcgc_jax.validation.ids import as_names
from dcgc_jax.validation.labels import Known

_SUSPICIOUS_DROP = 0.25  # in accuracy on the known nodes


@dataclass(frozen=True, eq=False)
class FittedCalibrator:
    """A method with its fitted state, and the labels that it was given.

    Attributes:
        state: The method's pytree of arrays; for `ts`, the temperature.
    """

    state: Any
    _record: Record = field(repr=False)
    _calibrator: Calibrator = field(repr=False)

    @property
    def method(self) -> str:
        """The method's name."""
        return self._record.method

    @property
    def class_names(self) -> tuple[str, ...] | None:
        """The names that it was saved with, if any, in the order of the logits' columns."""
        return self._record.class_names

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        node_ids: Sequence[object] | None = None,
        class_names: Sequence[object] | None = None,
    ) -> None:
        """Write one versioned `.npz` file without pickles. It includes the known labels.

        Args:
            path: The file, written atomically.
            node_ids: [N] names by which `apply` finds the labelled nodes again.
            class_names: [K] names by which `dcgc apply` finds the columns again.
        """
        record = self._record
        if not record.method:
            raise InputError(
                "a file finds its method by name, so give yours one with register_calibrator, and "
                "fit with method=that name"
            )
        if node_ids is not None:
            ids = as_names("node_ids", node_ids, record.n_node)
            record = record._replace(node_ids=tuple(ids[row] for row in record.rows))
        if class_names is not None:
            names = as_names("class_names", class_names, record.n_class)
            record = record._replace(class_names=names)
        write_calibrator(path, self.state, record)

    def apply(
        self,
        graph: Any,
        *,
        logits: Any = None,
        model: Any = None,
        probabilities: bool = False,
        node_ids: Sequence[object] | None = None,
    ) -> Calibrated:
        """Calibrate new logits, on the same graph or a changed one, without fitting again.

        Args:
            graph: As for `calibrate`; with features if the fit used them.
            logits: As for `calibrate`.
            model: As for `calibrate`; required if the fit used one.
            probabilities: As for `calibrate`.
            node_ids: [N] the nodes' names, to match with those given to `save`. By default, a
                DataFrame's index or a NetworkX graph's nodes, if the fit had such names too.
                Otherwise the old nodes must keep their numbers and new nodes follow.
        """
        record = self._record
        if record.has_model and model is None:
            raise InputError(
                f"this {record.method!r} calibrator was fitted with a model, so it needs one here "
                "too; fit on logits alone to apply it to logits alone"
            )
        graph, named = by_rows(graph, logits)
        check_class_order(named.classes, record.class_names)
        if node_ids is None and (record.node_ids or is_shuffled(named.ids)):
            node_ids = as_texts(named.ids)
        n_node = record.n_node if node_ids is None else len(node_ids)
        subject = make_subject(graph, logits, model, probabilities, n_node)
        self._check_fits(subject)
        rows = self._find_rows(len(subject.logits), node_ids)
        known = self._known(len(subject.logits), rows)
        calibrator, given = self._calibrator, (record.has_model, record.n_feature > 0)
        problem = subject.problem(known, calibrator.eager, *given)
        problem = replace(problem, has_train=bool(record.trained.any()))
        self._warn_if_moved(subject.logits, rows)
        outputs = programs.predict(calibrator, self.state, problem, record.keep_predictions)
        return Calibrated(*outputs, programs.explain(calibrator, self.state), subject.graph)

    def _check_fits(self, subject: Subject) -> None:
        record, n_class = self._record, subject.logits.shape[1]
        if n_class != record.n_class:
            raise InputError(
                f"the calibrator was fitted on {record.n_class} classes, but logits has {n_class}"
            )
        if record.n_feature and subject.n_feature != record.n_feature:
            raise InputError(
                f"the calibrator was fitted with {record.n_feature} node features, "
                f"but the graph has {subject.n_feature or 'none'}"
            )
        if record.has_model and subject.model and subject.model.ignores_weights():
            raise InputError("model ignores its edge multipliers, unlike the one that was fitted")

    def _find_rows(self, n_node: int, node_ids: Sequence[object] | None) -> np.ndarray:
        """Where each labelled node is now; −1 if it is gone."""
        record = self._record
        if node_ids is None:  # a smaller graph has not grown from the old one
            return record.rows if n_node >= record.n_node else np.full_like(record.rows, -1)
        row = {key(name): i for i, name in enumerate(as_names("node_ids", node_ids, n_node))}
        old_ids = record.node_ids or map(str, record.rows)
        return np.array([row.get(key(name), -1) for name in old_ids])

    def _known(self, n_node: int, rows: np.ndarray) -> Known:
        found = rows >= 0
        labels, train = np.full(n_node, -1, np.int32), np.zeros(n_node, bool)
        labels[rows[found]] = self._record.labels[found]
        train[rows[found]] = self._record.trained[found]
        return Known(labels, train, (labels >= 0) & ~train)

    def _warn_if_moved(self, logits: np.ndarray, rows: np.ndarray) -> None:
        record, found = self._record, rows >= 0
        hits = logits[rows[found]].argmax(1) == record.labels[found]
        dropped = len(hits) >= 20 and hits.mean() < record.accuracy - _SUSPICIOUS_DROP
        if found.all() and not dropped:
            return
        if "labels" not in self._calibrator.reads:
            return
        if dropped:
            warn(
                f"the logits get {hits.mean():.0%} of the stored labels right, down from "
                f"{record.accuracy:.0%} at the fit; check the order of the nodes and the classes"
            )
        if not found.all():
            warn(
                f"{self.method!r} uses the labelled nodes of its fit, but {(~found).sum()} of "
                f"those {len(found)} cannot be found in this graph; it goes on without them"
            )


def load_calibrator(path: str | os.PathLike[str]) -> FittedCalibrator:
    """Read a file of `FittedCalibrator.save`. A user's own method must be registered first.

    Raises:
        InputError: If the file is damaged, of another kind or of a later format.
    """
    state, record = read_calibrator(path)
    return FittedCalibrator(state, record, get_calibrator(record.method, **record.settings))
