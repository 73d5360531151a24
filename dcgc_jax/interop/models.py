"""Checking a user's model function, and making it a model that passes through `jit`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from dcgc_jax.errors import InputError, warn
from dcgc_jax.graph import Field
from dcgc_jax.interop.host import HostFunction
from dcgc_jax.interop.traced import trace
from dcgc_jax.models import FunctionModel, Model
from dcgc_jax.models.frozen import Sampler
from dcgc_jax.validation.arrays import is_instance, to_host
from dcgc_jax.validation.scores import check_logits

_FLOOR = 1e-6


@struct.dataclass
class UserModel:
    """A `FunctionModel` whose function is itself a pytree."""

    function: Callable[[Any], Any]
    floor: float = struct.field(pytree_node=False, default=0.0)  # the least multiplier passed on

    def __call__(self, multipliers: jax.Array, field: Field | None = None) -> jax.Array:
        floored = multipliers.clip(self.floor) if self.floor else multipliers
        return FunctionModel(self.function)(floored, field)

    def with_dropout(self, multipliers: jax.Array, field: Field | None = None) -> Sampler:
        logits = self(multipliers, field)
        return lambda _: logits


def probe_multipliers(n_edge: int) -> np.ndarray:
    """[E] fixed, uneven multipliers: a normalised layer does not notice even ones."""
    return np.random.default_rng(0).uniform(0.1, 1.9, n_edge).astype(np.float32)


def agree(a: np.ndarray, b: np.ndarray, tolerance: float = 1e-4) -> bool:
    """Whether two arrays are equal but for rounding, such as a GPU's order of summation."""
    return a.shape == b.shape and bool(np.abs(a - b).max() <= tolerance * np.abs(a).max())


class CheckedModel:
    """A user's `function(multipliers) → logits`, found to be deterministic and of the right shape.

    It must stay alive for as long as the result of `freeze` is in use.

    Attributes:
        logits: [N, K], the output on all ones.
    """

    def __init__(self, name: str, function: Any, n_node: int, n_edge: int) -> None:
        if is_instance(function, "torch.nn", "Module"):
            raise InputError(
                f"{name} is a PyTorch module; wrap it with dcgc_jax.interop.pyg.pyg_model"
            )
        if not callable(function):
            raise InputError(
                f"{name} must be a function from edge multipliers to logits, "
                f"got {type(function).__name__}"
            )
        self._name, self._function, self._n_node, self._n_edge = name, function, n_node, n_edge
        self._host = function if isinstance(function, HostFunction) else None
        self._convert: Callable[[np.ndarray], Any] = np.array if self._host else jnp.asarray
        ones = np.ones(n_edge, np.float32)
        self.logits = self._checked("ones", ones)
        if not agree(self.logits, self._checked("ones", ones)):
            raise InputError(
                f"{name} is not deterministic: two calls with the same multipliers gave different "
                "logits; turn its dropout and sampling off"
            )

    def _raw(self, multipliers: np.ndarray) -> Any:
        try:
            return to_host(self._function(self._convert(multipliers)))
        except (TypeError, ValueError, AttributeError):
            if self._convert is np.array:
                raise
        self._convert = np.array  # it may write to its argument, or hand it to another library
        return self._raw(multipliers)

    def _checked(self, what: str, multipliers: np.ndarray) -> np.ndarray:
        try:
            output = self._raw(multipliers)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self._name} failed on {self._n_edge} multipliers, one per edge: {error}"
            ) from error
        return check_logits(f"{self._name}({what})", output, self._n_node)

    def _probed(self) -> np.ndarray:
        return self._checked("uneven multipliers", probe_multipliers(self._n_edge))

    def logits_have_changed(self) -> bool:
        """Whether the model has been altered since it was checked."""
        return not agree(self.logits, self._checked("ones", np.ones(self._n_edge, np.float32)))

    def ignores_weights(self) -> bool:
        """Whether there are edges, and their multipliers change nothing."""
        return self._n_edge > 0 and agree(self.logits, self._probed(), 1e-6)

    def freeze(self, eager: bool = False) -> UserModel:
        """The model as a pytree: traced if JAX can trace it, and called back otherwise.

        With `eager`, it takes and gives NumPy's arrays, and is simply called.
        """
        floor = self._floor()
        if eager:
            return UserModel(lambda w: self._checked("other multipliers", w), floor)
        if self._host is None:
            witness = self._probed()
            try:
                return UserModel(trace(self._function, self._n_edge, witness), floor)
            except Exception:  # it ran on real arrays, so whatever failed is due to tracing
                self._host = HostFunction(self._on_numpy, self.logits.shape)
        return UserModel(self._host.callback, floor)

    def _on_numpy(self, multipliers: np.ndarray) -> Any:
        try:
            return self._function(multipliers)
        except (TypeError, AttributeError):  # it wants a JAX array, though it cannot be traced
            return self._raw(multipliers)

    def _floor(self) -> float:
        with np.errstate(all="ignore"):
            if np.isfinite(self._raw(np.zeros(self._n_edge, np.float32))).all():
                return 0.0
        self._checked("multipliers near 0", np.full(self._n_edge, _FLOOR, np.float32))
        warn(f"{self._name} is not finite when its multipliers are 0, so it gets at least {_FLOOR}")
        return _FLOOR


def is_differentiable(model: Model, n_edge: int) -> bool:
    """Whether reverse-mode differentiation gets through `model`."""
    try:
        jax.eval_shape(jax.grad(lambda w: model(w).sum()), np.ones(n_edge, np.float32))
    except (ValueError, TypeError, NotImplementedError):
        return False
    return True
