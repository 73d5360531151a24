"""A calibrator's state as arrays and a description of how they hang together.

A description is `["array", [name, type, shape]]`, or `[kind, parts]` for a container: a `tuple`,
`list` or `dict`, a built-in state's id, or `own` for a type of a user's own method.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.calibrators import Calibrator, make_problem
from dcgc_jax.calibrators.base import STATE_CLASSES
from dcgc_jax.graph import make_graph
from dcgc_jax.models import FunctionModel
from dcgc_jax.models.features import Dense

_IDS = {state_class: id for id, state_class in STATE_CLASSES.items()}


def describe(state: Any, prefix: str) -> tuple[Any, dict[str, np.ndarray]]:
    """The description, as plain values, and the arrays by name."""
    arrays: dict[str, np.ndarray] = {}

    def walk(x: Any) -> Any:
        if x is None:
            return None
        if type(x) in _IDS:
            return [_IDS[type(x)], {name: walk(part) for name, part in x._asdict().items()}]
        if type(x) is dict and all(type(key) is str for key in x):
            return ["dict", {key: walk(part) for key, part in x.items()}]
        if type(x) in (tuple, list):
            return [type(x).__name__, list(map(walk, x))]
        if not jax.tree_util.all_leaves([x]):
            return ["own", list(map(walk, jax.tree.leaves(x)))]
        arrays[name := f"{prefix}/{len(arrays)}"] = x = np.asarray(x)
        return ["array", [name, x.dtype.name, x.shape]]

    return walk(state), arrays


def rebuild(description: Any, read: Callable[[str], np.ndarray]) -> tuple[Any, bool]:
    """The state, and whether it is whole: a user's own types come back as lists of their arrays.

    Raises:
        KeyError, TypeError, ValueError: If the description is damaged.
    """
    kinds = set()

    def walk(x: Any) -> Any:
        if x is None:
            return None
        kind, parts = x
        kinds.add(kind)
        if kind == "array":
            name, dtype, shape = parts
            if [(array := read(name)).dtype.name, list(array.shape)] != [dtype, shape]:
                raise ValueError(f"expected {dtype} of shape {tuple(shape)} in {name}")
            return array
        if kind in ("tuple", "list", "own"):
            return (tuple if kind == "tuple" else list)(map(walk, parts))
        build = dict if kind == "dict" else STATE_CLASSES[kind]
        return build(**{name: walk(part) for name, part in dict(parts).items()})

    return walk(description), "own" not in kinds


def own_template(scaler: Calibrator, n_class: int, n_feature: int, model: bool, train: bool) -> Any:
    """The state of a user's own method, from tracing its fit on a stand-in graph.

    A file cannot hold the user's classes, and nothing else knows them.
    """
    nodes = np.arange(32)
    graph = make_graph(nodes, np.roll(nodes, 1), n_node=len(nodes), undirected=True)

    def blank(*shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    shape = len(nodes), n_class
    features = Dense(blank(len(nodes), n_feature), blank(n_feature, len(nodes)))
    problem = make_problem(
        graph,
        blank(*shape),
        nodes % 2,
        (nodes < 12) & train,
        nodes >= 20,
        model=FunctionModel(lambda w: jnp.full(shape, w.sum())) if model else None,
        features=features if n_feature else None,
    )
    return jax.eval_shape(scaler.fit, jax.random.key(0), problem)
