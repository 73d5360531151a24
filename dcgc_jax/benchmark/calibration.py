"""Calibrating a trained run: `METHODS[name](Problem(task, network, trained))`."""

from dcgc_jax.benchmark.methods import DEFAULT_METHODS, METHODS
from dcgc_jax.benchmark.problems import Problems as Problem

__all__ = ["DEFAULT_METHODS", "METHODS", "Problem"]
