"""A bounded store of this package's compiled programs.

On a CPU every kernel of a program takes a few memory maps, and JAX keeps a program for as long as
its function lives. Linux allows 65,530 maps by default, so the compiler would crash after some 150
fits of different shapes. Here each program has a function of its own, so that it can be dropped
alone. JAX's caches, and with them the user's programs, are never cleared.
"""

import gc
import threading
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Any

import jax

_MAPS, _MAP_LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_CROWDED = 0.7
_CAPACITY = 256
# These releases hand sums on a CPU to YNNPACK, which gets some wrong in silence: for one,
# x − (p · x).sum(−1) where p is broadcast. It keeps the matrix products alone.
_SOUND = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
_FAULTY = (0, 10, 2) <= jax.__version_info__ < (0, 12)

_store: dict[Hashable, Any] = {}  # the least recently used first
_lock = threading.Lock()


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for a whole program, which no other may call. `options` go to the compiler."""
    return jax.jit(function, compiler_options=(_SOUND if _FAULTY else {}) | options or None)


class compiled:
    """`compiled(function, *static)(*args)` is `function(*static, *args)` under `jax.jit`.

    Equal functions, static arguments and shapes share a program. `options` go to the compiler.
    """

    def __init__(self, function: Callable[..., Any], *static: Hashable, **options: Any) -> None:
        self._function, self._static, self._options = function, static, options

    def __call__(self, *args: Any) -> Any:
        # Inside a caller's `grad` or `jit`, which stages even a constant, JAX allows no options.
        leaves = jax.tree.leaves((args, jax.device_put(0)))
        return self._jitted(args, any(isinstance(x, jax.core.Tracer) for x in leaves))(*args)

    def executable(self, *args: Any) -> jax.stages.Compiled:
        """The program for arguments of these shapes, compiled but not run."""
        return self._jitted(args).lower(*args).compile()

    def _jitted(self, args: tuple, nested: bool = False) -> Any:
        leaves, structure = jax.tree.flatten(args)
        shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
        key = self._function, self._static, tuple(self._options.items()), structure, shapes, nested
        with _lock:
            if (jitted := _store.pop(key, None)) is None:
                _drop_oldest()
                own = partial(self._function, *self._static)
                jitted = jax.jit(own) if nested else jit(own, **self._options)
            _store[key] = jitted
        return jitted


def maps_are_short() -> bool:
    """Whether the process has used most of the memory maps that Linux allows it."""
    try:
        return _MAPS.read_bytes().count(b"\n") > _CROWDED * int(_MAP_LIMIT.read_text())
    except (OSError, ValueError):
        return False


def _drop_oldest() -> None:
    while len(_store) >= _CAPACITY or (_store and maps_are_short()):
        for _ in range(len(_store) // 4 + 1):
            del _store[next(iter(_store))]
        gc.collect()  # a program and its caches refer to one another
