"""Other libraries' arrays as ours. None of those libraries is imported here."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.special

from dcgc_jax.errors import InputError

Array: TypeAlias = jax.Array | np.ndarray
ArrayLike: TypeAlias = Array | Sequence[Any]


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance(value, module.name)`. A module that is not loaded has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def to_host(value: Any) -> Any:
    """A PyTorch tensor on any device as a NumPy or SciPy array; anything else as it is."""
    if not is_instance(value, "torch", "Tensor"):
        return value
    value = value.detach().cpu()
    if value.is_floating_point() and value.element_size() < 4:
        value = value.float()
    if str(value.layout) == "torch.strided":
        return np.array(value.numpy())
    entries = value.to_sparse_coo().coalesce()
    parts = entries.values().numpy(), tuple(entries.indices().numpy())
    return scipy.sparse.coo_array(parts, shape=tuple(value.shape))


def as_numbers(name: str, values: Any) -> np.ndarray:
    """`values` as a NumPy array of real numbers or booleans."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, got {array.dtype}")
    return array


def as_finite(name: str, values: Any) -> np.ndarray:
    """A float32 copy of `values`, all finite."""
    array = as_numbers(name, values)
    with np.errstate(over="ignore"):
        out = array.astype(np.float32)
    if not np.isfinite(out).all():
        at = np.argwhere(~np.isfinite(out))[0]
        place = ", ".join(map(str, at))
        raise InputError(f"{name}[{place}] is {array[tuple(at)]}; it must be a finite float32")
    return out


def is_traced(*arrays: Any) -> bool:
    """Whether any of the arrays is inside ``jit``, ``vmap`` or ``grad``."""
    return any(isinstance(array, jax.core.Tracer) for array in arrays)


def as_array(name: str, value: ArrayLike) -> Array:
    """A JAX array as it is, anything else as a NumPy array of real numbers."""
    if isinstance(value, jax.Array):
        array: Array = value
    else:
        try:
            array = np.asarray(value)
        except jax.errors.TracerArrayConversionError:
            array = jnp.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}")
    return array


def count_rows(values: Any) -> int | None:
    """The length of an array or a list; `None` for anything else."""
    try:
        return len(values)
    except TypeError:
        return None
