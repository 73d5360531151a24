"""Choosing a method, and what to say if it lacks something."""

from collections.abc import Callable
from typing import Any

from dcgc_jax.calibrators import Calibrator, get_calibrator, method_names
from dcgc_jax.calibrators.registry import as_given
from dcgc_jax.errors import InputError


def check_method(method: Any, has_model: bool) -> Calibrator:
    """The calibrator that `method` is or names, if it can run with or without a model."""
    calibrator = as_given(method) if isinstance(method, Calibrator) else get_calibrator(method)
    if calibrator.needs_model and not has_model:
        raise lacks_model(calibrator, "only logits were given")
    return calibrator


def _those(suitable: Callable[[Calibrator], bool]) -> str:
    return ", ".join(name for name in method_names() if suitable(get_calibrator(name)))


def title(calibrator: Calibrator) -> str:
    return f"method {calibrator.name!r}" if calibrator.name else "the method"


def lacks_model(calibrator: Calibrator, cause: str) -> InputError:
    """The error for a method that has no usable model."""
    return InputError(
        f"{title(calibrator)} needs a model that it can run on reweighted edges, but {cause}; "
        f"these work on logits alone: {_those(lambda own: not own.needs_model)}"
    )


def lacks_gradient(calibrator: Calibrator) -> InputError:
    """The error for a method that cannot differentiate the model."""
    return InputError(
        f"{title(calibrator)} needs the model's gradient, but JAX cannot differentiate the model; "
        f"these work without: {_those(lambda own: not own.needs_gradient)}"
    )
