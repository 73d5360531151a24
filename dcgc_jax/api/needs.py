"""Choosing a method, and what to say if it lacks something."""

from collections.abc import Callable
from typing import Any

from dcgc_jax.api.subject import Subject
from dcgc_jax.calibrators import Calibrator, get_calibrator, method_names
from dcgc_jax.calibrators.registry import as_given
from dcgc_jax.errors import InputError


def check_method(method: Any, has_model: bool) -> Calibrator:
    """The calibrator that `method` is or names, if it can run with or without a model."""
    calibrator = as_given(method) if isinstance(method, Calibrator) else get_calibrator(method)
    if calibrator.needs_model and not has_model:
        raise lacks_model(calibrator, "only logits were given")
    return calibrator


def check_serves(calibrator: Calibrator, subject: Subject, has_base_rate: bool) -> None:
    """Refuse a method that does not serve this kind of model."""

    def lack(own: Calibrator) -> str | None:
        if subject.kind != "nodes" and (own.needs_model or not own.general) and own.reads:
            return {"separate": "graph=None, as it needs edges", "typed": "typed graphs"}.get(
                subject.kind, "links"
            )
        if subject.task != "multiclass" and not own.general:
            return f"{subject.task} outputs"
        return "base_rate" if has_base_rate and not own.general else None

    if cause := lack(calibrator):
        those = _those(lambda own: not lack(own) and (bool(subject.model) or not own.needs_model))
        raise InputError(f"{title(calibrator)} does not work with {cause}; these do: {those}")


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
