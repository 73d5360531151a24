"""Reductions over edges that are divided among devices.

Under `shard_map`, each device holds a graph of all the nodes and its own share of the edges, and
JAX marks every value that depends on those edges as varying along `AXIS`. On values without that
mark, each function here does nothing, so one piece of code serves both cases.
"""

from typing import Any

import jax
import jax.numpy as jnp

AXIS = "edges"


def _varying_axes(x: Any) -> frozenset:
    return jax.typeof(x).manual_axis_type.varying if isinstance(x, jax.core.Tracer) else frozenset()


def is_divided(x: Any) -> bool:
    """Whether `x` differs between the devices that share the edges."""
    return AXIS in _varying_axes(x)


def varying_like(tree: Any, others: Any) -> Any:
    """`tree`, marked as varying wherever a leaf of `others` is. Its gradient is summed there."""
    axes = frozenset().union(*map(_varying_axes, jax.tree.leaves(others)))

    def mark(x: Any) -> Any:
        missing = tuple(axes - _varying_axes(x))
        return jax.lax.pcast(x, missing, to="varying") if missing else x

    return jax.tree.map(mark, tree) if axes else tree


def sum_over_devices(x: jax.Array) -> jax.Array:
    """A sum over all edges, from each device's sum over its own."""
    return jax.lax.psum(x, AXIS) if is_divided(x) else x


def max_over_devices(x: jax.Array) -> jax.Array:
    """A maximum over all edges, from each device's maximum. Not differentiable."""
    return jax.lax.pmax(x, AXIS) if is_divided(x) else x


def first_edge(edges: jax.Array) -> jax.Array:
    """The number of this device's first edge in the undivided array."""
    return jnp.uint32(jax.lax.axis_index(AXIS) * len(edges) if is_divided(edges) else 0)


def same_on_all_devices(x: jax.Array) -> jax.Array:
    """One value for all devices, from values that should be equal but may differ by rounding.

    A device that left a loop before the others would keep them waiting for ever.
    """
    if AXIS not in jax.sharding.get_abstract_mesh().manual_axes:
        return x
    return max_over_devices(x if is_divided(x) else jax.lax.pcast(x, AXIS, to="varying"))
