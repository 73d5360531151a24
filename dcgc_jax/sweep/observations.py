"""The two observations that motivate DCGC (Yang et al., 2024). Both read test labels."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.calibrators import Problem
from dcgc_jax.metrics.ranking import probability_larger
from dcgc_jax.sweep.backbones import Backbones
from dcgc_jax.sweep.details import edge_kinds
from dcgc_jax.sweep.methods import MethodFitter
from dcgc_jax.sweep.progress import Stages
from dcgc_jax.sweep.scoring import score

# σ is only known to be a little above 1 and the result depends on it, so several are scored.
SIGMA = 1.1
SIGMAS = (1.001, 1.01, SIGMA, 2.0)


def edge_gradients(problem: Problem, labels: jax.Array, mask: jax.Array) -> jax.Array:
    """[E]: g = |∂ loss / ∂w| at the problem's weights, for the loss summed over `mask`.

    A mean would shrink g as the graph grows, until log(g + σ) was the same on every edge.
    """

    def loss(multipliers: jax.Array) -> jax.Array:
        return jnp.where(mask, problem.target.loss(problem.frozen(multipliers), labels), 0).sum()

    return jnp.abs(jax.grad(loss)(problem.multipliers))


def gradient_weights(g: np.ndarray, sigma: float) -> np.ndarray:
    """[E]: log(g + σ) / median(log(g + σ)). With σ > 1 it is positive even where g is 0."""
    logs = np.log1p(np.asarray(g, np.float64) + (sigma - 1))
    return (logs / np.median(logs) if len(logs) else logs).astype(np.float32)


def _logits(problem: Problem) -> jax.Array:
    return problem.frozen(problem.multipliers)


def observations(backbones: Backbones, fitter: MethodFitter, stages: Stages) -> dict[str, Any]:
    """Score the frozen model under weights made from test labels, with no scaler after them.

    Returns:
        Lists with one entry per split. `scores`: the metrics of `uncalibrated`, `modified-d` (at
        `sigma`) and `modified-h`. `by_sigma`: Modified-D at each σ. `independence`: the chance
        that a homophilic edge has a larger g than a heterophilic one. `zero_gradient_share`.
    """
    data, problems, tests = backbones.data, backbones.problems, backbones.splits.test
    calls = [(p, data.labels, test) for p, test in zip(problems, tests, strict=True)]
    gradients = [np.asarray(g) for g in stages.run("edge gradients", edge_gradients, calls)[0]]
    same, different = edge_kinds(data).values()

    doubled = np.where(same, 2, 1).astype(np.float32)
    variants = [[doubled, *(gradient_weights(g, sigma) for sigma in SIGMAS)] for g in gradients]
    pairs = [
        (replace(p, multipliers=jax.device_put(w)),)
        for p, own in zip(problems, variants, strict=True)
        for w in own
    ]
    logits, width = stages.run("modified graphs", _logits, pairs)[0], len(variants[0])

    def scores(outputs: list[jax.Array]) -> list[dict[str, float]]:
        return [score(out, data, test) for out, test in zip(outputs, tests, strict=True)]

    modified_h, *modified_d = (scores(logits[i::width]) for i in range(width))
    return {
        "uses_test_labels": True,
        "sigma": SIGMA,
        "scores": {
            "uncalibrated": scores([problem.logits for problem in problems]),
            "modified-d": modified_d[SIGMAS.index(SIGMA)],
            "modified-h": modified_h,
        },
        "by_sigma": [
            {"sigma": sigma, "scores": own} for sigma, own in zip(SIGMAS, modified_d, strict=True)
        ],
        "independence": [probability_larger(g[same], g[different]) for g in gradients],
        "zero_gradient_share": [float((g == 0).sum() / max(len(g), 1)) for g in gradients],
    }
