"""Rows that carry their own ids."""

from collections.abc import Sequence

from dcgc_jax.errors import InputError
from dcgc_jax.validation.arrays import to_host


def as_names(argument: str, names: Sequence[object] | None, count: int) -> tuple[str, ...]:
    """`count` distinct names as text; by default the numbers from 0."""
    texts = tuple(map(str, range(count) if names is None else to_host(names)))
    if not len(texts) == len(set(texts)) == count:
        raise InputError(
            f"{argument} must be {count} distinct names, got {len(set(texts))} among {len(texts)}"
        )
    return texts
