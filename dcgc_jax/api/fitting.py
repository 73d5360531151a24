"""`calibrate`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dcgc_jax.api import needs, programs
from dcgc_jax.api.estimate import Estimate, cross_validate
from dcgc_jax.api.fitted import FittedCalibrator
from dcgc_jax.api.outputs import Calibrated
from dcgc_jax.api.storage import Record
from dcgc_jax.api.subject import Subject, check_model, make_subject
from dcgc_jax.calibrators import Calibrator, Problem
from dcgc_jax.calibrators.base import Fold
from dcgc_jax.calibrators.folds import held_out_masks
from dcgc_jax.errors import InputError, warn
from dcgc_jax.interop.models import CheckedModel, is_differentiable
from dcgc_jax.interop.named import as_texts, by_rows
from dcgc_jax.validation.arrays import count_rows
from dcgc_jax.validation.labels import Known, check_known, warn_if_degenerate
from dcgc_jax.validation.settings import check_seed


@dataclass(frozen=True, eq=False)
class Calibration(Calibrated):
    """The result of `calibrate`: all that `Calibrated` has, and the fit behind it.

    Attributes:
        calibrator: Can be saved, and applied to new logits or a grown graph.
    """

    calibrator: FittedCalibrator
    _problem: Problem = field(repr=False)
    _seed: int = field(repr=False)
    _models: tuple = field(repr=False)  # `_problem` calls back into these

    def estimate(self, n_fold: int = 5) -> Estimate:
        """Estimate the calibrated error without test labels. It costs `n_fold` more fits."""
        record, calibrator = self.calibrator._record, self.calibrator._calibrator
        return cross_validate(
            calibrator, self._problem, self._seed, record.keep_predictions, n_fold
        )


def calibrate(
    graph: Any,
    labels: Any,
    val_mask: Any,
    *,
    logits: Any = None,
    model: Any = None,
    train_mask: Any = None,
    method: str | Calibrator = "auto",
    seed: int = 0,
    retrain: Callable[[np.ndarray, int], Any] | None = None,
    keep_predictions: bool = False,
    probabilities: bool = False,
) -> Calibration:
    """Fit a calibrator to a trained node classifier, and calibrate every node's prediction.

    Args:
        graph: From `make_graph`, or anything that `dcgc_jax.interop.as_graph` takes.
        labels: [N] class numbers. Those outside the two masks are never read.
        val_mask: The nodes to fit on, which the model was not trained on: [N] booleans or indices.
        logits: [N, K], the model's output. Give this, `model`, or both.
        model: A deterministic function from [E] edge multipliers to logits, where all ones give
            the original model; or a PyTorch module, if `graph` is a PyG `Data`.
        train_mask: The nodes that the model was trained on.
        method: A name such as `auto`, `ts` or `dcgc+ts`, or a `Calibrator`.
        seed: Decides all that is random in the fit.
        retrain: `(train_mask, seed) → model`, trained on those nodes alone. Only methods that
            cross-fit call it.
        keep_predictions: Never change a node's predicted class.
        probabilities: `logits` holds probabilities.

    Raises:
        InputError: Naming the argument and the cause.
    """
    calibrator, seed = needs.check_method(method, model is not None), check_seed(seed)
    graph, named = by_rows(graph, logits, labels=labels, val_mask=val_mask, train_mask=train_mask)
    labels, val_mask, train_mask = named.columns
    subject = make_subject(graph, logits, model, probabilities, count_rows(labels))
    known = check_known(labels, train_mask, val_mask, subject.logits.shape)
    if retrain is not None and not callable(retrain):
        raise InputError(f"retrain must be a function (train_mask, seed) → model, got {retrain!r}")
    if retrain is not None and not known.train_mask.any():
        raise InputError("retrain needs train_mask: the nodes that the model was trained on")
    warn_if_degenerate(subject.logits, known)

    problem, retrained = _problem_for(calibrator, subject, known), []
    if retrain is not None and calibrator.uses_folds:
        retrained = _retrain(retrain, subject, known.train_mask, seed)
        folds = tuple(Fold(own.freeze(calibrator.eager), held) for own, held in retrained)
        problem = replace(problem, folds=folds)

    rows = np.flatnonzero(known.labels >= 0)
    record = Record(
        calibrator.name,
        bool(keep_predictions),
        problem.model is not None,
        n_node=subject.logits.shape[0],
        n_class=subject.logits.shape[1],
        n_feature=0 if problem.features is None else subject.n_feature,
        accuracy=float((subject.logits[rows].argmax(1) == known.labels[rows]).mean()),
        rows=rows,
        labels=known.labels[rows],
        trained=known.train_mask[rows],
        settings=dict(calibrator.settings),
        node_ids=as_texts(named.ids, rows),
        class_names=as_texts(named.classes),
    )
    state, outputs = programs.fit(calibrator, seed, problem, record.keep_predictions)
    fitted = FittedCalibrator(state, record, calibrator)
    explanation = programs.explain(calibrator, state)
    models = subject.model, retrained
    return Calibration(*outputs, explanation, subject.graph, fitted, problem, seed, models)


def _problem_for(calibrator: Calibrator, subject: Subject, known: Known) -> Problem:
    model = subject.model if "model" in calibrator.reads else None
    if model and model.ignores_weights():
        cause = (
            "model ignores its edge multipliers (it may cache its adjacency matrix, as with "
            "cached=True, or build edges of its own)"
        )
        if calibrator.needs_model:
            raise needs.lacks_model(calibrator, cause)
        warn(f"{cause}; {needs.title(calibrator)} goes on with the logits alone")
        model = None
    features = subject.n_feature > 0 and "features" in calibrator.reads
    problem = subject.problem(known, calibrator.eager, model is not None, features)
    n_edge = len(subject.graph.senders)
    if calibrator.needs_gradient and not is_differentiable(problem.frozen, n_edge):
        raise needs.lacks_gradient(calibrator)
    return problem


def _retrain(
    retrain: Callable[[np.ndarray, int], Any], subject: Subject, train_mask: np.ndarray, seed: int
) -> list[tuple[CheckedModel, np.ndarray]]:
    """One model per fold of the training nodes, with the fold that it has not seen."""
    masks, retrained = held_out_masks(train_mask), []
    if not masks:
        warn(f"retrain is not used: {train_mask.sum()} training nodes are too few to divide")
    for index, held in enumerate(masks):
        function = retrain(train_mask & ~held, (seed + 1 + index) % 2**31)
        model = check_model("the result of retrain", function, subject.source, subject.graph)
        if model.logits.shape != subject.logits.shape:
            raise InputError(
                f"the result of retrain gives logits of shape {model.logits.shape}, "
                f"but the model's have shape {subject.logits.shape}"
            )
        retrained.append((model, held))
    if any(model.logits_have_changed() for model, _ in retrained[:-1]):
        raise InputError(
            "retrain changed a model that it had returned earlier; each call must train a new one"
        )
    if retrained and subject.model and subject.model.logits_have_changed():
        raise InputError("retrain changed the model that is being calibrated; train a new one")
    return retrained
