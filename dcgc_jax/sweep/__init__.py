"""Many seeds as one program, and the results file."""

from dcgc_jax.runs.results import Results
from dcgc_jax.sweep.config import DEFAULT_METHODS
from dcgc_jax.sweep.results import load_results
from dcgc_jax.sweep.run import run_sweep

__all__ = ["DEFAULT_METHODS", "Results", "load_results", "run_sweep"]
