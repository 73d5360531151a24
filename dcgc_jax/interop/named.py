"""A graph and its columns, whose nodes may have names, in the order of the logits' rows."""

from typing import Any

from dcgc_jax.errors import InputError
from dcgc_jax.interop.graphs import is_edge_list, networkx_order, read_graph
from dcgc_jax.validation.alignment import (
    Aligned,
    Ids,
    align,
    ids_of,
    is_shuffled,
    warn_of_positions,
)
from dcgc_jax.validation.arrays import is_instance
from dcgc_jax.validation.ids import key


def by_rows(graph: Any, logits: Any, **arguments: Any) -> tuple[Any, Aligned]:
    """`align` the `arguments`, and convert a graph that names its nodes. Any other stays."""
    is_networkx, stated = is_instance(graph, "networkx", "Graph"), ids_of(logits)
    if is_networkx:
        ids = stated if isinstance(stated, list) else networkx_order(graph)
        return read_graph(graph, ids=ids), align(logits, ids=ids, n_row=len(ids), **arguments)
    aligned = align(logits, **arguments)
    if isinstance(aligned.ids, list) and is_edge_list(graph):
        return read_graph(graph, ids=aligned.ids), aligned
    if graph is not None and is_shuffled(stated):
        warn_of_positions("graph")
    return graph, aligned


def as_texts(ids: Ids | None, rows: Any = None) -> tuple[str, ...] | None:
    """The ids of some `rows`, as a calibrator stores them; `None` if default or not distinct."""
    texts = tuple(map(str, ids)) if isinstance(ids, list) else ()
    if not 0 < len(texts) == len(set(texts)):
        return None
    return texts if rows is None else tuple(texts[row] for row in rows)


def check_class_order(classes: Ids | None, fitted: tuple[str, ...] | None) -> None:
    """Refuse columns that bear the names of the `fitted` classes in other places."""
    names, fitted = as_texts(classes) or (), tuple(map(key, fitted or ()))
    if any(name in fitted and name != own for name, own in zip(names, fitted, strict=False)):
        raise InputError(
            f"logits has the columns {list(names)}, but the calibrator was fitted on "
            f"{list(fitted)}; put them in that order"
        )
