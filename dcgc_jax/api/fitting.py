"""`calibrate`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dcgc_jax.api import needs, programs
from dcgc_jax.api.estimate import Estimate, cross_validate
from dcgc_jax.api.findings import Origin
from dcgc_jax.api.fitted import FittedCalibrator
from dcgc_jax.api.outputs import Calibrated, outputs
from dcgc_jax.api.record import Record, belonging_to
from dcgc_jax.api.sampling import Sampling, check_sampling
from dcgc_jax.api.subject import Subject, check_model, make_subject
from dcgc_jax.calibrators import Calibrator, Problem, get_calibrator
from dcgc_jax.calibrators.auto.sample import places
from dcgc_jax.calibrators.base import Fold
from dcgc_jax.calibrators.folds import held_out_masks
from dcgc_jax.calibrators.scene import Scene
from dcgc_jax.errors import InputError, noting_warnings, warn
from dcgc_jax.interop.models import CheckedModel, is_differentiable
from dcgc_jax.interop.named import as_texts, by_rows
from dcgc_jax.validation.alignment import Aligned
from dcgc_jax.validation.arrays import count_rows
from dcgc_jax.validation.labels import Known, check_known, warn_if_degenerate
from dcgc_jax.validation.settings import check_seed
from dcgc_jax.validation.tasks import check_base_rate, infer_task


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
    _sampling: Sampling = field(repr=False)

    def estimate(self, n_fold: int = 5, *, method: str | None = None) -> Estimate:
        """Estimate the calibrated error without test labels. It costs `n_fold` more fits.

        With `method="plain"`, it is that of exact TS, or of Platt scaling for sigmoids.
        """
        record, calibrator = self.calibrator._record, self.calibrator._calibrator
        problem, keep = self._problem, record.keep_predictions
        if method is not None and method != "plain":
            raise InputError(f"method must be None or 'plain', got {method!r}")
        if method:
            calibrator, problem = self._plain()
        return cross_validate(calibrator, problem, self._seed, keep, n_fold, self._sampling)

    def _plain(self) -> tuple[Calibrator, Problem]:
        problem = self._problem if self._sampling.given else replace(self._problem, offset=None)
        return get_calibrator("ts" if self.task == "multiclass" else "platt"), problem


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
    task: str | None = None,
    base_rate: Any = None,
    features: Any = None,
    node_type: str | None = None,
) -> Calibration:
    """Fit a calibrator to a trained model, and calibrate every row's prediction.

    Args:
        graph: From `make_graph`, or anything that `dcgc_jax.interop.as_graph` takes; a PyG
            `HeteroData`, or a dict `{(source_type, relation, target_type): edge_index}`; or `None`
            if the rows have no neighbours.
        labels: [N] class numbers, or [N, L] zeros and ones. Negative or NaN is unknown. Those
            outside the two masks are never read.
        val_mask: The nodes to fit on, which the model was not trained on: [N] booleans or indices.
        logits: [N, K], or [N] from a binary model. Give this, `model`, or both.
        model: A deterministic function from [E] edge multipliers to logits, where all ones give
            the original model; or a PyTorch module, if `graph` is a PyG `Data`.
        train_mask: The nodes that the model was trained on.
        method: A name such as `auto`, `ts` or `dcgc+ts`, or a `Calibrator`.
        seed: Decides all that is random in the fit.
        retrain: `(train_mask, seed) → model`, trained on those nodes alone. Only methods that
            cross-fit call it.
        keep_predictions: Never change a node's predicted class.
        probabilities: `logits` holds probabilities.
        task: `multiclass`, `binary` or `multilabel`, where the shapes do not tell.
        base_rate: The classes' shares among the rows that will be scored, if the validation rows
            were drawn otherwise: one share for each logit.
        features: [N, F] features or embeddings, dense or sparse, if the graph has none.
        node_type: In a typed graph, the type that the logits belong to.

    Raises:
        InputError: Naming the argument and the cause.
    """
    calibrator = needs.check_method(method, model is not None)
    with noting_warnings():
        graph, named = by_rows(
            graph,
            logits,
            labels=labels,
            val_mask=val_mask,
            train_mask=train_mask,
            features=features,
        )
        labels, val_mask, train_mask, features = named.columns
        subject = make_subject(
            graph,
            logits,
            model,
            probabilities,
            lambda shape: infer_task(shape, labels, task, (val_mask, train_mask)),
            n_node=count_rows(labels),
            features=features,
            node_type=node_type,
        )
        known = check_known(labels, train_mask, val_mask, subject.logits.shape, subject.task)
        return fit_subject(
            calibrator, subject, known, seed, base_rate, keep_predictions, retrain, named
        )


def fit_subject(
    calibrator: Calibrator,
    subject: Subject,
    known: Known,
    seed: int,
    base_rate: Any = None,
    keep: bool = False,
    retrain: Callable[[np.ndarray, int], Any] | None = None,
    named: Aligned | None = None,
) -> Calibration:
    """The fit behind every kind of model."""
    seed, keep, target = check_seed(seed), bool(keep), subject.target
    base_rate = check_base_rate(base_rate, subject.task, subject.logits.shape[1])
    needs.check_serves(calibrator, subject, base_rate is not None)
    if retrain is not None and not callable(retrain):
        raise InputError(f"retrain must be a function (train_mask, seed) → model, got {retrain!r}")
    if retrain is not None and not known.train_mask.any():
        raise InputError("retrain needs train_mask: the nodes that the model was trained on")
    if retrain is not None and subject.kind != "nodes":
        raise InputError("retrain needs a graph with one type of node")
    subject = subject if "features" in calibrator.reads else subject.without_features()
    with noting_warnings() as noted:
        warn_if_degenerate(subject.logits, known)
        sampling = check_sampling(subject, known, base_rate)
        heeds = sampling.given or calibrator.name == "auto"
        offset = sampling.offset(target) if heeds else None
        problem, retrained = _problem_for(calibrator, subject, known, offset), []
        if retrain is not None and calibrator.uses_folds:
            retrained = _retrain(retrain, subject, known.train_mask, seed)
            folds = tuple(Fold(own.freeze(calibrator.eager), held) for own, held in retrained)
            problem = replace(problem, folds=folds)

    state, logits, weights = programs.fit(calibrator, seed, problem)
    own_places = places(Scene(problem)) if calibrator.name == "auto" else None
    record = Record(
        calibrator.name,
        keep,
        problem.model is not None,
        n_class=subject.logits.shape[1],
        n_feature=subject.n_feature,
        settings=dict(calibrator.settings),
        class_names=as_texts(named and named.classes),
        task=subject.task,
        subject=subject.kind,
        node_type=getattr(subject.rows, "node_type", None),
        edge_type=getattr(subject.rows, "edge_type", None),
        ordered=getattr(subject.rows, "ordered", False),
        frozen=True,
        base_rate=base_rate,
        **belonging_to(subject, known, own_places, named and named.ids),
    )
    probs, logits = programs.finish(logits, subject.logits, target, keep)
    explanation = record.completed(programs.explain(calibrator, state))
    return Calibration(
        **outputs(subject, probs, logits, weights, explanation, noted),
        calibrator=FittedCalibrator(state, record, calibrator),
        _problem=problem,
        _seed=seed,
        _models=(subject.model, retrained),
        _sampling=sampling,
        _origin=Origin(subject, record),
    )


def _problem_for(calibrator: Calibrator, subject: Subject, known: Known, offset: Any) -> Problem:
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
    problem = subject.problem(known, calibrator.eager, model is not None, offset=offset)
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
