"""Fitting methods on every split and run, sharing the stages that they have in common."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import jax

from dcgc_jax.calibrators import Calibrator, Problem, Protocol
from dcgc_jax.calibrators.base import Weighter
from dcgc_jax.calibrators.compose import fit_weighter, starts_warm
from dcgc_jax.calibrators.registry import parse_method
from dcgc_jax.sweep.backbones import Backbones
from dcgc_jax.sweep.progress import Stages


class Fit(NamedTuple):
    """One method on one split and run."""

    state: Any
    logits: jax.Array  # [N, K] calibrated
    edge_weights: jax.Array | None  # [E] multipliers, if the method has any


class Batch(NamedTuple):
    """Values for `runs` runs on each split. A stage with nothing random in it has one run."""

    values: list[Any]
    runs: int
    seconds: float  # per fit, earlier stages included

    def at(self, split: int, run: int) -> Any:
        return self.values[split * self.runs + run % self.runs]


@cache
def _weighting(weighter: Weighter) -> Callable[..., tuple[jax.Array, jax.Array]]:
    def stage(key: jax.Array, problem: Problem) -> tuple[jax.Array, jax.Array]:
        _, reweighted = fit_weighter(weighter, key, problem)
        return reweighted.multipliers, reweighted.logits

    return stage


@cache
def _scaling(scaler: Calibrator) -> Callable[..., Fit]:
    def stage(key: jax.Array, problem: Problem, *start: Any) -> Fit:
        if scaler.fit_apply and not start:
            state, logits = scaler.fit_apply(key, problem)
        else:
            fit: Any = scaler.refit if start else scaler.fit
            state = fit(key, problem, *start)
            logits = scaler.apply(state, problem)
        weights = scaler.edge_weights(state, problem) if scaler.edge_weights else None
        return Fit(state, logits, weights)

    return stage


class MethodFitter:
    """Gives what `get_calibrator(method)` gives, but fits each weighter and scaler only once."""

    def __init__(self, backbones: Backbones, protocol: Protocol, stages: Stages) -> None:
        self._backbones, self._protocol, self._stages = backbones, protocol, stages
        self._weighted: dict[tuple[Weighter, ...], Batch] = {}
        self._starts: dict[Calibrator, Batch] = {}

    def problems(self, weighters: tuple[Weighter, ...]) -> Batch:
        """The problems that are left once `weighters` have been fitted and applied."""
        if not weighters:
            problems = self._backbones.problems
            return Batch([replace(p, protocol=self._protocol) for p in problems], 1, 0.0)
        if weighters not in self._weighted:
            before, last = self.problems(weighters[:-1]), weighters[-1]
            calls, runs = self._calls(last.random, before)
            outputs, seconds = self._stages.run(f"{last.name} edges", _weighting(last), calls)
            problems = [
                replace(problem, multipliers=multipliers, logits=logits)
                for (_, problem), (multipliers, logits) in zip(calls, outputs, strict=True)
            ]
            self._weighted[weighters] = Batch(problems, runs, before.seconds + seconds)
        return self._weighted[weighters]

    def fit(self, method: str) -> Batch:
        """The `Fit`s of `method`."""
        weighters, scaler = parse_method(method)
        inputs = [self.problems(weighters)]
        if scaler.uses_folds and not weighters:
            pairs = zip(inputs[0].values, self._backbones.folds, strict=True)
            inputs = [inputs[0]._replace(values=[replace(p, folds=f) for p, f in pairs])]
        warm = starts_warm(scaler, inputs[0].values[0])
        if weighters and warm:
            if scaler not in self._starts:
                self.fit(method.rpartition("+")[2])
            inputs.append(self._starts[scaler])
        # A scaler that can be refitted is fitted by gradient steps, and so sees the model's noise.
        noisy = self._protocol.model_dropout and scaler.refit is not None
        calls, runs = self._calls(scaler.random or noisy, *inputs)
        first_state = getattr(scaler.fit, "first_state", None)
        if warm and not weighters and first_state and scaler.fit is scaler.refit:
            starts, _ = replace(self._stages, show=False).run(method, first_state, calls)
            calls = [(*call, start) for call, start in zip(calls, starts, strict=True)]
        fits, seconds = self._stages.run(method, _scaling(scaler), calls)
        if weighters:
            fits = [
                fit._replace(edge_weights=calls[i][1].multipliers) for i, fit in enumerate(fits)
            ]
        elif warm:
            self._starts[scaler] = Batch([fit.state for fit in fits], runs, seconds)
        return Batch(fits, runs, seconds + sum(batch.seconds for batch in inputs))

    def _calls(self, random: bool, *inputs: Batch) -> tuple[list[tuple], int]:
        config = self._backbones.config
        runs = config.runs if random else max(batch.runs for batch in inputs)
        calls = [
            (self._backbones.calibration_key(split, run), *(b.at(split, run) for b in inputs))
            for split in range(config.splits)
            for run in range(runs)
        ]
        return calls, runs
