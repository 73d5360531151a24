"""Planetoid's pickles, read without running anything that they name.

The few NumPy and SciPy classes that these files mention are replaced by inert records. The arrays
are then rebuilt from the recorded bytes, so a file can neither call a constructor nor claim a
shape that it does not fill.
"""

import io
import pickle
from typing import Any

import numpy as np

from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import checked_csr
from dcgc_jax.storage.streams import File, open_binary


class _Record:
    """Keeps the arguments and the state that the pickle gives an object."""

    args: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_Record):
    def build(self) -> np.ndarray:
        if self.state is None:  # Protocol 5.
            data, stored_type, shape, order = self.args
        else:
            _, shape, stored_type, fortran, data = self.state
            order = "F" if fortran else "C"
        dtype = np.dtype(str(stored_type.args[0]))
        if dtype.kind not in "biuf":
            raise ValueError(f"an array of {dtype}, not of numbers")
        data = data.encode("latin1") if isinstance(data, str) else data
        array = np.frombuffer(data, dtype.newbyteorder(stored_type.state[1]))
        return array.reshape(shape, order=order).astype(dtype)


class _Csr(_Record):
    def build(self, where: str) -> Any:
        arrays = (self.state[name].build() for name in ("data", "indices", "indptr"))
        data, indices, indptr = arrays
        return checked_csr(where, data, indices, indptr, self.state["_shape"])


def _load_bytearray(unpickler: Any) -> None:
    """Python's own version fills as much memory as the file claims, before it reads."""
    unpickler.append(unpickler.read(int.from_bytes(unpickler.read(8), "little")))


class _Unpickler(pickle._Unpickler):
    """The Python unpickler: the C one sizes its memo table by an index that the file gives."""

    dispatch = pickle._Unpickler.dispatch | {pickle.BYTEARRAY8[0]: _load_bytearray}

    def find_class(self, module: str, name: str) -> Any:
        match module.replace("numpy._core", "numpy.core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy.core.numeric", "_frombuffer"):
                return lambda *args: _Array(*args)
            case "numpy", "ndarray" | "dtype":
                return lambda *args: _Record(*args)
            case "scipy.sparse.csr" | "scipy.sparse._csr", "csr_matrix" | "csr_array":
                return type("Csr", (_Csr,), {})  # A throwaway class, as a pickle can alter it.
            case "collections", "defaultdict":
                return lambda factory=None: {}
            case "__builtin__" | "builtins", "list":
                return lambda: []
            case "_codecs", "encode":  # How Python 3 writes bytes in protocol 2.
                return lambda text, encoding: text.encode("latin1")
        raise pickle.UnpicklingError(f"it names {module}.{name}, which is not allowed")


def read_pickle(path: File) -> Any:
    """Read a pickled NumPy array, SciPy CSR matrix or plain container."""
    with open_binary(path, gunzip=False) as stream:
        data = stream.read()
    try:
        value = _Unpickler(io.BytesIO(data), encoding="latin1").load()
        if isinstance(value, _Csr):
            return _Csr.build(value, str(path))
        return value.build() if isinstance(value, _Array) else value
    except InputError:
        raise
    except Exception as error:  # A damaged pickle can raise any exception.
        cause = str(error) or type(error).__name__
        raise InputError(f"{path}: cut off, or not a Planetoid file ({cause})") from error
