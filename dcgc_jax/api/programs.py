"""The compiled fit and application. One compilation serves all inputs of the same shapes."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from dcgc_jax.calibrators import Calibrator, Problem
from dcgc_jax.calibrators.keep import keep_predictions
from dcgc_jax.errors import InputError
from dcgc_jax.parallel.blas import one_blas_thread
from dcgc_jax.parallel.calls import working_bytes
from dcgc_jax.parallel.programs import compiled
from dcgc_jax.parallel.room import GIB, available


class Outputs(NamedTuple):
    probs: np.ndarray  # [N, K]
    logits: np.ndarray  # [N, K]
    edge_weights: np.ndarray  # [E]


def _fit(calibrator: Calibrator, seed: np.uint32, problem: Problem) -> tuple[Any, jax.Array | None]:
    key = jax.random.key(seed)
    if calibrator.fit_apply:
        return calibrator.fit_apply(key, problem)
    return calibrator.fit(key, problem), None


def _apply(
    calibrator: Calibrator, state: Any, problem: Problem, logits: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    logits = calibrator.apply(state, problem) if logits is None else logits
    if logits.shape != problem.logits.shape:
        raise InputError(
            f"the calibrator's apply must return shape {problem.logits.shape}, got {logits.shape}"
        )
    weigh = calibrator.edge_weights
    return logits, weigh(state, problem) if weigh else problem.multipliers


_keep_predictions, _softmax = compiled(keep_predictions), compiled(jax.nn.softmax)


def fit(calibrator: Calibrator, seed: int, problem: Problem, keep: bool) -> tuple[Any, Outputs]:
    """The fitted state, and its outputs on the same problem."""
    args = np.uint32(seed), problem
    program = compiled(_fit, calibrator).executable(*args)
    if (needed := working_bytes(program)) > (room := available()):
        raise InputError(
            f"this fit needs about {needed / GIB:.1f} GiB beside its inputs, and the device has "
            f"{room / GIB:.1f} GiB. Use a lighter method, such as ts, or a smaller graph"
        )
    with one_blas_thread():
        state, logits = jax.block_until_ready(program(*args))
    return state, predict(calibrator, state, problem, keep, logits)


def predict(
    calibrator: Calibrator, state: Any, problem: Problem, keep: bool, known: jax.Array | None = None
) -> Outputs:
    """Apply `state`, unless its logits are `known` from the fit; `keep` keeps the predictions."""
    with one_blas_thread():
        outputs = compiled(_apply, calibrator)(state, replace(problem, folds=()), known)
        logits, weights = jax.block_until_ready(outputs)
    if keep:
        logits = _keep_predictions(logits, problem.logits)
    probs = np.array(_softmax(logits), np.float32)
    if not np.isfinite(probs).all():
        raise FloatingPointError("the calibrator gave non-finite logits")
    return Outputs(probs, np.array(logits, np.float32), np.array(weights, np.float32))


def explain(calibrator: Calibrator, state: Any) -> dict[str, Any]:
    """Plain values that describe a fit."""
    return calibrator.explain(state) if calibrator.explain else {}
