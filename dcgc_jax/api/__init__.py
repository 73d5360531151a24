"""Calibrating a user's own model on their own graph."""

from dcgc_jax.api.drift import Drift
from dcgc_jax.api.estimate import Estimate
from dcgc_jax.api.fitted import FittedCalibrator, load_calibrator
from dcgc_jax.api.fitting import Calibration, calibrate
from dcgc_jax.api.links import calibrate_links
from dcgc_jax.api.outputs import Calibrated

__all__ = [
    "Calibrated",
    "Calibration",
    "Drift",
    "Estimate",
    "FittedCalibrator",
    "calibrate",
    "calibrate_links",
    "load_calibrator",
]
