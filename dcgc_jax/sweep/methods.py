"""Fitting methods on every split and run, sharing the stages that they have in common."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from dcgc_jax.calibrators import Calibrator, Protocol
from dcgc_jax.calibrators.base import Weighter
from dcgc_jax.calibrators.compose import Fit, Step, fit_steps, fitting
from dcgc_jax.calibrators.registry import parse_method
from dcgc_jax.sweep.backbones import Backbones
from dcgc_jax.sweep.progress import Stages


@dataclass(frozen=True, eq=False)
class Batch:
    """Values for `runs` runs on each split. A stage with nothing random in it has one run."""

    values: list[Any]
    runs: int
    seconds: float  # per fit, earlier stages included

    def at(self, split: int, run: int) -> Any:
        return self.values[split * self.runs + run % self.runs]


class MethodFitter:
    """Gives what `get_calibrator(method)` gives, but fits each shared step only once."""

    def __init__(self, backbones: Backbones, protocol: Protocol, stages: Stages) -> None:
        self._backbones, self._protocol, self._stages = backbones, protocol, stages
        self._kept: dict[tuple[Step, Batch | None], Batch] = {}

    def problems(self, weighters: tuple[Weighter, ...]) -> Batch:
        """The problems that are left once `weighters` have been fitted and applied."""
        fitted = fit_steps(weighters, self._protocol, partial(self._run, ""))
        return self._problems(fitted[-1] if fitted else None)

    def fit(self, method: str) -> Batch:
        """The `Fit`s of `method`."""
        weighters, scaler = parse_method(method)
        *weighted, scaled = fit_steps(
            (*weighters, scaler), self._protocol, partial(self._run, method)
        )
        if not weighted:
            return scaled
        places = product(range(self._backbones.config.splits), range(scaled.runs))
        fits: list[Fit] = [
            scaled.at(*place)._replace(edge_weights=weighted[-1].at(*place).edge_weights)
            for place in places
        ]
        return replace(scaled, values=fits)

    def _problems(self, before: Batch | None) -> Batch:
        own = [replace(problem, protocol=self._protocol) for problem in self._backbones.problems]
        if before is None:
            return Batch(own, 1, 0.0)
        return replace(
            before, values=[fit.onto(own[i // before.runs]) for i, fit in enumerate(before.values)]
        )

    def _run(self, method: str, step: Step, before: Batch | None, start: Batch | None) -> Batch:
        if (step, before) in self._kept:
            return self._kept[step, before]
        problems, starts = self._problems(before), []
        scaler = step if isinstance(step, Calibrator) else None
        if scaler and scaler.uses_folds and not before:
            pairs = zip(problems.values, self._backbones.folds, strict=True)
            problems = replace(problems, values=[replace(p, folds=folds) for p, folds in pairs])
        if start:
            starts = [replace(start, values=[fit.state for fit in start.values])]
        # A scaler that can be refitted is fitted by gradient steps, and so sees the model's noise.
        refits = bool(scaler and scaler.refit)
        calls, runs = self._calls(
            step.random or (refits and self._protocol.model_dropout), problems, *starts
        )
        is_start = refits and self._protocol.warm_start and not before
        if is_start and scaler and scaler.first_state:
            states, _ = replace(self._stages, show=False).run(method, scaler.first_state, calls)
            calls = [(*call, state) for call, state in zip(calls, states, strict=True)]
        label = f"{step.name} edges" if not scaler else method if before else scaler.name or method
        fits, seconds = self._stages.run(label, fitting(step), calls)
        batch = Batch(fits, runs, seconds + sum(own.seconds for own in (problems, *starts)))
        if is_start or not scaler:
            self._kept[step, before] = batch
        return batch

    def _calls(self, random: bool, *inputs: Batch) -> tuple[list[tuple], int]:
        config = self._backbones.config
        runs = config.runs if random else max(batch.runs for batch in inputs)
        calls = [
            (self._backbones.calibration_key(split, run), *(b.at(split, run) for b in inputs))
            for split in range(config.splits)
            for run in range(runs)
        ]
        return calls, runs
