"""Input checks beyond those of the metrics."""

import contextlib
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from dcgc_jax.errors import InputError
from dcgc_jax.validation.arrays import Array, as_array, is_traced


class Edges(Protocol):
    """What is read from a graph, such as a ``jraph.GraphsTuple``: two index arrays [E]."""

    @property
    def senders(self) -> Any: ...

    @property
    def receivers(self) -> Any: ...


@contextlib.contextmanager
def input_errors() -> Iterator[None]:
    """Raise the plain ``ValueError`` of the metrics' checks as ``InputError``."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def check_edges(graph: Edges | None, n_node: int) -> tuple[Array, Array]:
    """The graph's senders and receivers, which must index the ``n_node`` rows."""
    if graph is None or not hasattr(graph, "senders") or not hasattr(graph, "receivers"):
        raise InputError(
            f"method 'daps' needs graph, with senders and receivers, got {type(graph).__name__}; "
            "'threshold', 'aps' and 'raps' need no graph"
        )
    senders = as_array("graph.senders", graph.senders)
    receivers = as_array("graph.receivers", graph.receivers)
    if senders.ndim != 1 or senders.shape != receivers.shape:
        raise InputError(
            f"graph.senders and graph.receivers must both have shape [E], "
            f"got {senders.shape} and {receivers.shape}"
        )
    for name, ends in (("senders", senders), ("receivers", receivers)):
        if not is_traced(ends):
            host = np.asarray(ends)
            if (outside := (host < 0) | (host >= n_node)).any():
                raise InputError(
                    f"graph.{name} holds node {host[outside][0]}, but probs has {n_node} rows"
                )
    return senders.astype(np.int32), receivers.astype(np.int32)
