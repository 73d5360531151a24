"""Pickles of NumPy arrays and PyTorch tensors, read without PyTorch and without running them.

Everything that a file names is replaced by an inert record, and `as_array` rebuilds the numbers
from the recorded bytes.
"""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dcgc_jax.data.formats.pickles import _Array, _Record, _Unpickler
from dcgc_jax.data.tables.numbers import first_non_finite, non_finite
from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import File, open_binary

_STORAGES = {
    "BoolStorage": "?",
    "ByteStorage": "u1",
    "CharStorage": "i1",
    "ShortStorage": "<i2",
    "IntStorage": "<i4",
    "LongStorage": "<i8",
    "HalfStorage": "<f2",
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
}


class _StorageType(_Record):
    """Such as `torch.FloatStorage`. Early PyTorch calls it on a list of values."""

    def __call__(self, values: list) -> np.ndarray:
        return np.fromiter(values, self.args[0])


class _Tensor(_Record):
    def build(self) -> np.ndarray:
        storage, offset, shape, strides = self.args[:4]
        values = storage if isinstance(storage, np.ndarray) else _unpack_storage(storage)
        last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        if min((offset, *shape, *strides)) < 0 or max(last + 1, math.prod(shape)) > len(values):
            raise ValueError("a tensor reaches outside its storage")
        steps = [step * values.itemsize for step in strides]
        return np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)


class _TensorUnpickler(_Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.replace("numpy._core", "numpy.core"), name:
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *args: _Tensor(*args)
            case "torch.storage", "_load_from_bytes":
                return lambda data: data
            case "torch", _ if name in _STORAGES:
                return _StorageType(_STORAGES[name])
            case "numpy.core.multiarray", "scalar":
                return lambda dtype, data: _Array(data, dtype, (), "C")
            case "collections", "OrderedDict":
                return lambda items=(): dict(items)
            case "__builtin__" | "builtins", "bytes":  # Protocol 2 writes empty bytes as a call.
                return lambda: b""
        return super().find_class(module, name)

    def persistent_load(self, pid: Any) -> Any:
        return pid


def _unpack_storage(data: bytes) -> np.ndarray:
    """PyTorch writes five pickles, of which the fourth names the type, then a count and values."""
    stream = io.BytesIO(data)
    headers = [_TensorUnpickler(stream).load() for _ in range(5)]
    count = int.from_bytes(stream.read(8), "little")
    return np.frombuffer(stream.read(), headers[3][1].args[0], count)


def load_pickle(path: File) -> Any:
    """The containers in a file. Its arrays and tensors are left for `as_array`."""
    with open_binary(path) as stream, refusing(f"{path}: cut off, or not a pickle of arrays"):
        return _TensorUnpickler(stream, encoding="latin1").load()


def as_array(name: str, value: Any) -> np.ndarray:
    """Finite numbers from an array, a tensor, a number or a flat list of numbers."""
    if isinstance(value, _Array | _Tensor):
        array = value.build()
    elif all(isinstance(x, int | float) for x in (value if isinstance(value, list) else [value])):
        array = np.array(value, float)
    else:
        raise ValueError(f"{name} is not an array of numbers")
    if (place := first_non_finite(array)) is not None:
        raise ValueError(f"{name}: {non_finite(array[place])}")
    return array


@contextmanager
def refusing(where: str) -> Iterator[None]:
    """Turn any failure into an `InputError`, as a damaged pickle can raise any exception."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{where}: {str(error)[:200] or type(error).__name__}") from error
