"""Many calls on one device: by threads, or as a batch axis."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp

from dcgc_jax.parallel.calls import (
    Finished,
    columns_of,
    in_rounds,
    is_shared,
    round_size,
    rows_of,
    timed,
    working_bytes,
)

_MAX_THREADS = 8
# With a call on every core, splitting loops between cores gains nothing, and it keeps some of them
# from being vectorised.
_WHOLE_LOOPS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # used only where the CPU has them


def count_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_threads() -> int:
    """The most calls to run side by side on a CPU."""
    return min(count_cores(), _MAX_THREADS)


@lru_cache(maxsize=128)
def _jitted(function: Callable[..., Any], whole_loops: bool) -> Any:
    options: dict[str, Any] = _WIDE_VECTORS | (_WHOLE_LOOPS if whole_loops else {})
    return jax.jit(function, compiler_options=options if jax.default_backend() == "cpu" else None)


def mapped(function: Callable[..., Any], calls: list[tuple], room: float) -> Finished:
    """A thread takes the next call as soon as its own has ended."""
    threads = count_threads()
    program = _jitted(function, len(calls) >= threads).lower(*calls[0]).compile()
    pool = ThreadPoolExecutor(round_size(threads, room / working_bytes(program)))
    try:
        for output, seconds in pool.map(partial(timed, program), calls):
            yield [output], seconds
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@lru_cache(maxsize=128)
def _with_batch_axis(function: Callable[..., Any], structure: Any, axes: tuple, size: int) -> Any:
    """`function` of its arguments' leaves, batched over `size` calls."""

    def flat(*leaves: jax.Array) -> Any:
        return function(*jax.tree.unflatten(structure, leaves))

    return jax.jit(jax.vmap(flat, in_axes=axes, axis_size=size))


def vmapped(function: Callable[..., Any], calls: list[tuple], room: float) -> Finished:
    """All calls as one batch, or as several equal ones if that does not fit."""
    columns, structure = columns_of(calls), jax.tree.structure(calls[0])
    axes = tuple(None if is_shared(column) else 0 for column in columns)

    def arguments(start: int, size: int) -> list[jax.Array]:
        return [c[0] if is_shared(c) else jnp.stack(in_rounds(c, start, size)) for c in columns]

    def compiled(size: int) -> jax.stages.Compiled:
        shapes = jax.eval_shape(lambda: arguments(0, size))
        return _with_batch_axis(function, structure, axes, size).lower(*shapes).compile()

    size, program = len(calls), compiled(len(calls))
    stacked = sum(x.nbytes for column in columns if not is_shared(column) for x in column)
    if (needed := working_bytes(program) + stacked) > room:
        size = round_size(size, size * room / needed)
        program = compiled(size)
    for start in range(0, len(calls), size):
        output, seconds = timed(program, arguments(start, size))
        yield rows_of(output, min(size, len(calls) - start)), seconds
