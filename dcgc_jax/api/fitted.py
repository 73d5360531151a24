"""A fitted calibrator: saving it, applying it, and updating it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logit

from dcgc_jax.api import programs
from dcgc_jax.api.adjustment import after, fit_adjustment
from dcgc_jax.api.applying import calibrated_logits, fitting_subject
from dcgc_jax.api.drift import Standing
from dcgc_jax.api.findings import Origin
from dcgc_jax.api.outputs import Calibrated, outputs
from dcgc_jax.api.pairs import pair_subject
from dcgc_jax.api.record import KINDS, Record, belonging_to
from dcgc_jax.api.sampling import check_sampling
from dcgc_jax.api.storage import read_calibrator, write_calibrator
from dcgc_jax.api.subject import Subject, make_subject
from dcgc_jax.calibrators import Calibrator, get_calibrator
from dcgc_jax.calibrators.base import Trust
from dcgc_jax.calibrators.platt import Affine
from dcgc_jax.errors import InputError, noting_warnings
from dcgc_jax.interop.named import as_texts, by_rows, check_class_order
from dcgc_jax.interop.typed import is_typed
from dcgc_jax.validation.alignment import Aligned, align, find_rows, is_shuffled
from dcgc_jax.validation.ids import as_names
from dcgc_jax.validation.labels import Known, check_all_labels, check_known
from dcgc_jax.validation.masks import check_rows
from dcgc_jax.validation.tasks import check_base_rate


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
    def task(self) -> str:
        """`multiclass`, `binary` or `multilabel`."""
        return self._record.task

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
        if node_ids is not None and record.subject != "pairs":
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
        nodes: Any = None,
        labels: Any = None,
        features: Any = None,
        pairs: Any = None,
        embeddings: Any = None,
    ) -> Calibrated:
        """Calibrate new logits, on the same graph or another, without fitting again.

        Args:
            graph: As for `calibrate`; with features if the fit used them.
            logits: As for `calibrate`.
            model: As for `calibrate`; required if the fit used one.
            probabilities: As for `calibrate`.
            node_ids: [N] the nodes' names, to match with those given to `save`. By default, a
                DataFrame's index or a NetworkX graph's nodes, if the fit had such names too.
                Otherwise the old nodes must keep their numbers and new nodes follow.
            nodes: Row numbers, or a mask. The result has just those rows, in that order.
            labels: All the labels that are known now, negative where unknown. They replace the
                stored ones. No row's result reads its own label.
            features: As for `calibrate`.
            pairs: For a fit of `calibrate_links`, those that `logits` scores.
            embeddings: As for `calibrate_links`; required if the fit used them.
        """
        with noting_warnings():
            others = {"model": model, "nodes": nodes, "labels": labels, "features": features}
            if links := self._read_pairs(graph, pairs, logits, probabilities, embeddings, others):
                return self._apply(links, None, None, None)
            graph, named = by_rows(graph, logits, labels=labels, features=features)
            labels, features = named.columns
            subject, node_ids = self._read(
                graph, named, logits, model, probabilities, node_ids, features
            )
            if nodes is not None:
                nodes = find_rows("nodes", nodes, named.ids, by_id=False)
            return self._apply(subject, node_ids, nodes, labels)

    def update(
        self,
        graph: Any,
        labels: Any,
        mask: Any = None,
        *,
        logits: Any = None,
        model: Any = None,
        probabilities: bool = False,
        node_ids: Sequence[object] | None = None,
        features: Any = None,
        base_rate: Any = None,
        pairs: Any = None,
        embeddings: Any = None,
    ) -> "FittedCalibrator":
        """A new calibrator that belongs to this graph, adapted to a few fresh labels.

        It stays near the old one as far as the labels are few. Other arguments are as for `apply`.

        Args:
            labels: As for `calibrate`. Those outside `mask` are never read.
            mask: The rows with fresh labels, which the model was not trained on. Of `pairs`, all
                by default.
            base_rate: As for `calibrate`; by default, the one that the fit was given.
        """
        others = {"model": model, "features": features}
        if links := self._read_pairs(graph, pairs, logits, probabilities, embeddings, others):
            labels, mask = align(logits, labels=labels, mask=mask).columns
            mask = np.ones(len(links.logits), bool) if mask is None else mask
            return self._moved_to(base_rate)._update(links, None, labels, mask, base_rate)
        if mask is None:
            raise InputError("update needs mask: the nodes with fresh labels")
        graph, named = by_rows(graph, logits, labels=labels, mask=mask, features=features)
        labels, mask, features = named.columns
        subject, node_ids = self._read(
            graph, named, logits, model, probabilities, node_ids, features
        )
        return self._update(subject, node_ids, labels, mask, base_rate)

    def _read_pairs(
        self, graph: Any, pairs: Any, logits: Any, probabilities: bool, z: Any, others: dict
    ) -> Subject | None:
        """The checked subject, if the fit was to links."""
        record = self._record
        if record.subject != "pairs":
            if pairs is not None or z is not None:
                raise InputError("pairs and embeddings are for a fit of calibrate_links")
            return None
        if stray := next((name for name, value in others.items() if value is not None), None):
            raise InputError(f"a fit of calibrate_links takes pairs and embeddings, not {stray}")
        if self._calibrator.reads and is_typed(graph) != bool(record.edge_type):
            kind = KINDS["typed" if record.edge_type else "nodes"]
            raise InputError(
                f"the calibrator was fitted on pairs in {kind}, and needs one here too"
            )
        z, edge_type = (
            z if record.n_feature else None,
            record.edge_type if is_typed(graph) else None,
        )
        subject = pair_subject(graph, pairs, logits, probabilities, z, edge_type, record.ordered)
        return fitting_subject(record, self._calibrator, subject)

    def _moved_to(self, base_rate: Any) -> "FittedCalibrator":
        """For another share of links. That step is exact, so no label need pay for it."""
        record, rate = self._record, check_base_rate(base_rate, "binary", 1)
        if rate is None:
            return self
        step = Affine(np.float32(1), np.float32(logit(rate) - logit(record.prevalence)))
        return replace(self, _record=record._replace(adjustment=after(record.adjustment, step)))

    def _read(
        self,
        graph: Any,
        named: Aligned,
        logits: Any,
        model: Any,
        probabilities: bool,
        node_ids: Any,
        features: Any,
    ) -> tuple[Subject, Any]:
        """The checked subject, and its rows' ids if they are to be matched with the stored ones."""
        record = self._record
        if record.has_model and model is None:
            raise InputError(
                f"this {record.method!r} calibrator was fitted with a model, so it needs one here "
                "too; fit on logits alone to apply it to logits alone"
            )
        check_class_order(named.classes, record.class_names)
        if node_ids is None and (record.node_ids or is_shuffled(named.ids)):
            node_ids = as_texts(named.ids)
        subject = make_subject(
            graph,
            logits,
            model,
            probabilities,
            record.task,
            n_node=record.n_node if node_ids is None else len(node_ids),
            features=features,
            node_type=record.node_type if is_typed(graph) else None,
        )
        return fitting_subject(record, self._calibrator, subject), node_ids

    def _adjustment(self, standing: Standing) -> Affine | None:
        """What was learnt on one graph is not carried to another that looks different."""
        return None if standing.foreign and standing.gaps else self._record.adjustment

    def _apply(self, subject: Subject, node_ids: Any, nodes: Any, labels: Any) -> Calibrated:
        record, calibrator = self._record, self._calibrator
        rows = None if nodes is None else check_rows("nodes", nodes, len(subject.logits))
        if labels is not None:
            labels = check_all_labels(labels, subject.logits.shape, record.task)
        with noting_warnings() as noted:
            standing = Standing(record, subject, node_ids)
            logits, weights = calibrated_logits(
                calibrator, self.state, record, subject, standing, rows, labels
            )
            if adjustment := self._adjustment(standing):
                logits = adjustment(logits)
            raw = subject.logits if rows is None else subject.logits[rows]
            probs, logits = programs.finish(logits, raw, subject.target, record.keep_predictions)
            drift = standing.drift(probs, "labels" in calibrator.reads)
        explanation = record.completed(programs.explain(calibrator, self.state))
        fields = outputs(subject, probs, logits, weights, explanation, noted)
        origin = Origin(subject, record, standing, getattr(self.state, "plain", None))
        return Calibrated(**fields | {"_raw": raw}, drift=drift, _rows=rows, _origin=origin)

    def _update(
        self, subject: Subject, node_ids: Any, labels: Any, mask: Any, base_rate: Any
    ) -> "FittedCalibrator":
        record, target, shape = self._record, subject.target, subject.logits.shape
        fresh = check_known(labels, None, mask, shape, record.task, "mask")
        base_rate = check_base_rate(base_rate, record.task, shape[1])
        base_rate = record.base_rate if base_rate is None else base_rate
        standing = Standing(record, subject, node_ids)
        stored, places = standing.known(np.arange(shape[0]), None)
        if (rows := np.flatnonzero(fresh.val_mask & ~stored.train_mask)).size == 0:
            raise InputError("mask holds only nodes that the model was trained on")
        merged = np.where(fresh.labels >= 0, fresh.labels, stored.labels)
        label_free = bool((standing.trust(None)[rows] == Trust.NONE).mean() > 0.5)
        known = Known(merged, stored.train_mask, target.known(merged) & ~stored.train_mask)
        places = None if places is None else standing.known(np.arange(shape[0]), merged)[1]
        ids = None if node_ids is None else list(as_names("node_ids", node_ids, shape[0]))
        new = record._replace(
            **belonging_to(subject, known, places, ids), label_free=label_free, base_rate=base_rate
        )
        own = Standing(new, subject, node_ids)
        logits, _ = calibrated_logits(self._calibrator, self.state, new, subject, own, rows)
        earlier = self._adjustment(standing) if label_free == record.label_free else None
        sampled = fresh._replace(val_mask=fresh.val_mask & ~stored.train_mask)
        sampling = check_sampling(subject, sampled, base_rate)
        adjustment = fit_adjustment(
            target, earlier(logits) if earlier else logits, merged[rows], sampling.offset(target)
        )
        new = new._replace(adjustment=after(earlier, adjustment))
        return FittedCalibrator(self.state, new, self._calibrator)


def load_calibrator(path: str | os.PathLike[str]) -> FittedCalibrator:
    """Read a file of `FittedCalibrator.save`. A user's own method must be registered first.

    Raises:
        InputError: If the file is damaged, of another kind or of a later format.
    """
    state, record = read_calibrator(path)
    return FittedCalibrator(state, record, get_calibrator(record.method, **record.settings))
