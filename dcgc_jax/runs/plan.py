"""What a run is asked to do: its lists of names, and its data."""

import os
from collections.abc import Callable, Collection, Iterable
from typing import Any

from dcgc_jax.errors import InputError


def names(argument: str, value: str | Iterable[str], *, required: bool = True) -> tuple[str, ...]:
    """Distinct lower-case names from a list, or from one comma-separated string."""
    if not isinstance(value, Iterable):
        raise InputError(f"{argument}: expected a name or a list of names, got {value!r}")
    parts = value.split(",") if isinstance(value, str) else value
    found = tuple(dict.fromkeys(name for part in parts if (name := str(part).strip().lower())))
    if required and not found:
        raise InputError(f"{argument}: the list is empty")
    return found


def check_known(kind: str, given: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"unknown {kind} {unknown[0]!r}; choose from {', '.join(known)}")


def check_paths(**paths: object) -> None:
    for argument, path in paths.items():
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"{argument}: expected a path, got {path!r}")


def load_each(argument: str, sources: Any, load: Callable[[Any], Any]) -> list[Any]:
    """`load` of one source, a list or a comma-separated string. Their `name`s must differ."""
    if isinstance(sources, str) and "," in sources and not os.path.exists(sources):
        sources = [part.strip() for part in sources.split(",")]
    loaded = list(map(load, sources if isinstance(sources, list | tuple) else [sources]))
    seen = [own.name for own in loaded]
    if not seen or len(set(seen)) < len(seen):
        raise InputError(f"{argument}: expected one or more with distinct names, got {seen}")
    return loaded
