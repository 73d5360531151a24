"""Everything that decides a sweep's numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dcgc_jax.calibrators import get_calibrator, get_protocol
from dcgc_jax.data.splits import check_integer
from dcgc_jax.errors import InputError
from dcgc_jax.models import recipe_for
from dcgc_jax.sweep.diagnostics import DIAGNOSTICS

_SCALERS = ("ts", "vs", "cagcn", "gats")
PAPER_METHODS = ("uncalibrated", *(prefix + s for s in _SCALERS for prefix in ("", "dcgc+")))
DEFAULT_METHODS = (*PAPER_METHODS, "auto")
_MAX_REPEATS = 10_000


@dataclass(frozen=True)
class Config:
    """The arguments of `run_sweep` that affect its numbers, checked."""

    models: tuple[str, ...]
    protocols: tuple[str, ...]
    methods: tuple[str, ...]
    splits: int
    runs: int
    seed: int
    shares: tuple[float, ...]
    stored_split: bool
    recipe: str | None
    recipe_options: dict[str, Any]
    edge_fit: str
    diagnostics: tuple[str, ...]

    def __post_init__(self) -> None:
        for name in ("models", "protocols", "methods"):
            if not getattr(self, name):
                raise InputError(f"{name}: the list is empty")
        for model in self.models:
            recipe_for(model, self.recipe, **self.recipe_options)
        for protocol in self.protocols:
            get_protocol(protocol, self.edge_fit)
        for method in self.methods:
            get_calibrator(method)
        for name in self.diagnostics:
            if name not in DIAGNOSTICS:
                valid = ", ".join(DIAGNOSTICS)
                raise InputError(f"unknown diagnostic {name!r}; choose from {valid}")
        bounds = {"splits": (1, _MAX_REPEATS), "runs": (1, _MAX_REPEATS), "seed": (0, 2**32 - 1)}
        for name, (low, high) in bounds.items():
            check_integer(name, value := getattr(self, name), minimum=low)
            if value > high:
                raise InputError(f"{name}: expected at most {high}, got {value}")
            object.__setattr__(self, name, int(value))


def names(argument: str, value: str | Iterable[str]) -> tuple[str, ...]:
    """Distinct lower-case names from a list, or from one comma-separated string."""
    if not isinstance(value, Iterable):
        raise InputError(f"{argument}: expected a name or a list of names, got {value!r}")
    parts = value.split(",") if isinstance(value, str) else value
    return tuple(dict.fromkeys(name for part in parts if (name := str(part).strip().lower())))
