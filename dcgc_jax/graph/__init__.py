"""Graphs, their checks and sums over their edges. The only importer of jraph."""

from dcgc_jax.graph.build import Graph, make_graph, num_nodes
from dcgc_jax.graph.field import Field, Hop, receptive_field, whole
from dcgc_jax.graph.segment import (
    aggregate,
    attend,
    edge_mean,
    in_degree,
    out_degree,
    row_sum,
    segment_softmax,
)
from dcgc_jax.kernels import Matrix, edge_dot, matmul, take, with_values

__all__ = [
    "Field",
    "Graph",
    "Hop",
    "Matrix",
    "aggregate",
    "attend",
    "edge_dot",
    "edge_mean",
    "in_degree",
    "make_graph",
    "matmul",
    "num_nodes",
    "out_degree",
    "receptive_field",
    "row_sum",
    "segment_softmax",
    "take",
    "whole",
    "with_values",
]
