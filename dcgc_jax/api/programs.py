"""Running a fit or an application: at once on NumPy's arrays, and compiled on JAX's."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from dcgc_jax.calibrators import Calibrator, Problem
from dcgc_jax.calibrators.compose import Fit, fitting
from dcgc_jax.calibrators.keep import keep_predictions
from dcgc_jax.errors import InputError
from dcgc_jax.interop.host import own_exceptions
from dcgc_jax.parallel.blas import one_blas_thread
from dcgc_jax.parallel.calls import working_bytes
from dcgc_jax.parallel.programs import compiled
from dcgc_jax.parallel.room import GIB, available
from dcgc_jax.problem.numerics import on_host
from dcgc_jax.problem.target import Target


def _fit(calibrator: Calibrator, seed: np.uint32, problem: Problem) -> Fit:
    drawn = calibrator.random or not on_host(problem.labels)  # a key takes compiling
    return fitting(calibrator)(jax.random.key(seed) if drawn else None, problem)


def _apply(calibrator: Calibrator, state: Any, problem: Problem) -> Fit:
    weigh = calibrator.edge_weights
    return Fit((), calibrator.apply(state, problem), weigh(state, problem) if weigh else None)


def _run(function: Any, calibrator: Calibrator, given: Any, problem: Problem) -> Fit:
    if on_host(problem.labels):
        with one_blas_thread(), np.errstate(all="ignore"):
            return function(calibrator, jax.device_get(given), problem)
    program = compiled(function, calibrator).executable(given, problem)
    if (needed := working_bytes(program)) > (room := available()):
        raise InputError(
            f"this method needs about {needed / GIB:.1f} GiB beside its inputs, and the device has "
            f"{room / GIB:.1f} GiB. Use a lighter one, such as ts, or a smaller graph"
        )
    with one_blas_thread(), own_exceptions():
        return jax.block_until_ready(program(given, problem))


def _outputs(fit: Fit, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    logits, shape = np.array(fit.logits, np.float32), problem.logits.shape
    if logits.shape != shape:
        raise InputError(f"the calibrator's apply must return shape {shape}, got {logits.shape}")
    weights = problem.multipliers if fit.edge_weights is None else fit.edge_weights
    return logits, np.array(weights, np.float32)


def fit(calibrator: Calibrator, seed: int, problem: Problem) -> tuple[Any, np.ndarray, np.ndarray]:
    """The fitted state, and its logits and edge multipliers on the same problem."""
    fitted = _run(_fit, calibrator, np.uint32(seed), problem)
    return fitted.state, *_outputs(fitted, problem)


def predict(calibrator: Calibrator, state: Any, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The logits and edge multipliers of `state` on any problem."""
    return _outputs(_run(_apply, calibrator, state, replace(problem, folds=())), problem)


def finish(
    logits: np.ndarray, original: np.ndarray, target: Target, keep: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and their logits. `keep` keeps the `original` predictions."""
    with np.errstate(all="ignore"):
        logits = keep_predictions(logits, original, target) if keep else logits
        probs = np.ascontiguousarray(target.probs(logits))
    if not np.isfinite(probs).all():
        raise FloatingPointError("the calibrator gave non-finite logits")
    return probs, logits


def explain(calibrator: Calibrator, state: Any) -> dict[str, Any]:
    """Plain values that describe a fit."""
    return calibrator.explain(jax.device_get(state)) if calibrator.explain else {}
