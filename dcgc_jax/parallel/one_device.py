"""Many calls on one device: by threads, or as a batch axis."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
from dcgc_jax.parallel.programs import compiled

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


def mapped(function: Callable[..., Any], calls: list[tuple], room: float) -> Finished:
    """A thread takes the next call as soon as its own has ended."""
    threads = count_threads()
    options: dict[str, Any] = _WIDE_VECTORS | (_WHOLE_LOOPS if len(calls) >= threads else {})
    on_cpu = jax.default_backend() == "cpu"
    program = compiled(function, **options if on_cpu else {}).executable(*calls[0])
    pool = ThreadPoolExecutor(round_size(threads, room / working_bytes(program)))
    try:
        for output, seconds in pool.map(partial(timed, program), calls):
            yield [output], seconds
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _with_batch_axis(
    function: Callable[..., Any], structure: Any, axes: tuple, size: int, *leaves: jax.Array
) -> Any:
    """`function` of its arguments' leaves, batched over `size` calls."""

    def flat(*own: jax.Array) -> Any:
        return function(*jax.tree.unflatten(structure, own))

    return jax.vmap(flat, in_axes=axes, axis_size=size)(*leaves)


def vmapped(function: Callable[..., Any], calls: list[tuple], room: float) -> Finished:
    """All calls as one batch, or as several equal ones if that does not fit."""
    columns, structure = columns_of(calls), jax.tree.structure(calls[0])
    axes = tuple(None if is_shared(column) else 0 for column in columns)

    def arguments(start: int, size: int) -> list[jax.Array]:
        return [c[0] if is_shared(c) else jnp.stack(in_rounds(c, start, size)) for c in columns]

    def executable(size: int) -> jax.stages.Compiled:
        shapes = jax.eval_shape(lambda: arguments(0, size))
        return compiled(_with_batch_axis, function, structure, axes, size).executable(*shapes)

    size, program = len(calls), executable(len(calls))
    stacked = sum(x.nbytes for column in columns if not is_shared(column) for x in column)
    if (needed := working_bytes(program) + stacked) > room:
        size = round_size(size, size * room / needed)
        program = executable(size)
    for start in range(0, len(calls), size):
        output, seconds = timed(program, arguments(start, size))
        yield rows_of(output, min(size, len(calls) - start)), seconds
