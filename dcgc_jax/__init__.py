"""Confidence calibration for graph neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dcgc_jax.errors import CalibrationWarning, InputError
from dcgc_jax.version import VERSION as __version__

if TYPE_CHECKING:
    from dcgc_jax.api import calibrate, calibrate_links, load_calibrator
    from dcgc_jax.calibrators import Calibrator, fit_temperature, register_calibrator
    from dcgc_jax.data import load_dataset
    from dcgc_jax.graph import make_graph
    from dcgc_jax.metrics import accuracy, brier, ece, ece_noise_floor, nll, reliability
    from dcgc_jax.sweep import run_sweep

__all__ = [
    "CalibrationWarning",
    "Calibrator",
    "InputError",
    "__version__",
    "accuracy",
    "brier",
    "calibrate",
    "calibrate_links",
    "ece",
    "ece_noise_floor",
    "fit_temperature",
    "load_calibrator",
    "load_dataset",
    "make_graph",
    "nll",
    "register_calibrator",
    "reliability",
    "run_sweep",
]

# Imported on first use, so that the command can handle Ctrl-C before JAX loads.
_HOMES = {
    "api": ("calibrate", "calibrate_links", "load_calibrator"),
    "calibrators": ("Calibrator", "fit_temperature", "register_calibrator"),
    "data": ("load_dataset",),
    "graph": ("make_graph",),
    "metrics": ("accuracy", "brier", "ece", "ece_noise_floor", "nll", "reliability"),
    "sweep": ("run_sweep",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    if name in (*_HOMES, "conformal", "interop", "models", "parallel"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
