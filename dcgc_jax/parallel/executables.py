"""Dropping compiled programs before they use up the process's memory maps.

On a CPU every kernel of a compiled program takes a few maps, and JAX keeps every program. Linux
allows 65,530 maps by default, so the compiler crashes after some 150 fits of different shapes.
"""

import contextlib
from pathlib import Path

import jax

_MAPS, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_CROWDED = 0.7


def make_room() -> None:
    """Clear JAX's caches if the maps are running out. Programs in use are compiled again."""
    with contextlib.suppress(OSError, ValueError):
        if _MAPS.read_bytes().count(b"\n") > _CROWDED * int(_LIMIT.read_text()):
            jax.clear_caches()
