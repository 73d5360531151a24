"""The aggregation kernel and ECE against other libraries (needs the `peers` extra)."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.sparse
import torch
from measuring import machine, median_seconds
from speed_pyg_models import Sparse
from torch_geometric.nn import SimpleConv
from torchmetrics.functional.classification import multiclass_calibration_error
from typer import echo

from dcgc_jax import ece
from dcgc_jax.cli.app import run_script
from dcgc_jax.data.synthetic import synthetic_graph
from dcgc_jax.graph import Graph, matmul, whole
from dcgc_jax.report.tables import Entry, Table, Value

SHAPES = {"Photo": (7650, 31.7), "Arxiv": (169_343, 13.8)}  # nodes and mean degree
WIDTH = 16


def bandwidth() -> float:
    """Bytes read and written per second by all cores, in a copy far larger than any cache."""
    source, target = torch.ones(2, 2**27)
    return 2 * source.nbytes / median_seconds(lambda: target.copy_(source))


def race(contenders: dict[str, Callable[[], Any]], tolerance: float) -> dict[str, float]:
    """Seconds for each, after checking that all give the first one's arrays."""
    expected, *others = (jax.tree.leaves(work()) for work in contenders.values())
    for name, found in zip(list(contenders)[1:], others, strict=True):
        for ours, theirs in zip(expected, found, strict=True):
            if not np.abs(np.asarray(ours) - np.asarray(theirs)).max() <= tolerance:
                raise FloatingPointError(f"{name} gives other numbers than dcgc_jax")
    return {name: median_seconds(work) for name, work in contenders.items()}


def aggregations(graph: Graph, n_node: int) -> dict[str, Callable[[], Any]]:
    """Each gives Σ_u w_uv x_u and its gradients in w and x, from weights in edge order."""
    rng = np.random.default_rng(0)
    x, g = rng.standard_normal((2, n_node, WIDTH), np.float32)
    u, v = np.asarray(graph.senders), np.asarray(graph.receivers)
    w = rng.random(len(u), np.float32)

    @jax.jit
    def ours(graph: Graph, w: jax.Array, x: jax.Array, g: jax.Array) -> tuple:
        out, pull = jax.vjp(lambda w, x: matmul(whole(graph).outer.matrix(w), x), w, x)
        return out, *pull(g)

    edges, arrays = torch.tensor(np.stack([u, v])).long(), jax.device_put((w, x, g))
    leaves = [torch.tensor(a, requires_grad=True) for a in (w, x)]

    def by_torch(product: Callable[..., torch.Tensor]) -> Callable[[], tuple]:
        def work() -> tuple:
            out = product(*leaves)
            return out.detach(), *torch.autograd.grad(out, leaves, torch.from_numpy(g))

        return work

    order = np.argsort(v, kind="stable")
    pattern = u[order], np.searchsorted(v[order], np.arange(n_node + 1)).astype(np.int32)

    def by_scipy() -> tuple:
        matrix = scipy.sparse.csr_array((w[order], *pattern), shape=(n_node, n_node))
        return matrix @ x, np.einsum("ed,ed->e", g.take(v, 0), x.take(u, 0)), matrix.T @ g

    conv = SimpleConv()
    return {
        "dcgc_jax": lambda: jax.block_until_ready(ours(graph, *arrays)),
        "PyG": by_torch(lambda w, x: conv(x, edges, w)),
        "torch.sparse": by_torch(Sparse(edges[1], edges[0], (n_node, n_node))),
        "SciPy": by_scipy,
    }


def aggregation_table() -> Table:
    rows: list[list[Entry]] = []
    peak = bandwidth()
    for name, (n_node, degree) in SHAPES.items():
        graph = synthetic_graph(n_node, 8, mean_degree=degree, n_feature=1).graph
        ours, *theirs = (times := race(aggregations(graph, n_node), 1e-3)).values()
        # Each of the three passes moves an index, a value and one row per edge, and a row per node.
        moved = 3 * 4 * (len(graph.senders) * (2 + WIDTH) + n_node * WIDTH)
        row: list[Entry] = [f"{name}: {len(graph.senders):,} edges"]
        row += [Value(1000 * t, decimals=1) for t in times.values()]
        row += [Value(min(theirs) / ours, mark="×")]
        rows.append([*row, Value(100 * moved / ours / peak, decimals=0, mark="%")])
    headings = ["Size of", *times, "Against the best", f"Share of {peak / 1e9:.0f} GB/s"]
    return Table(f"Aggregation with both gradients, in ms ({machine()})", headings, rows)


def ece_table(n_run: int = 25, n_row: int = 200_000, n_class: int = 40) -> Table:
    probs = (3 * torch.randn(n_run, n_row, n_class)).softmax(-1)
    labels = torch.randint(n_class, (n_run, n_row))
    ours, arrays = jax.jit(jax.vmap(ece)), jax.device_put((probs.numpy(), labels.int().numpy()))

    def theirs() -> torch.Tensor:
        each = (
            multiclass_calibration_error(p, y, n_class, n_bins=20, validate_args=False)
            for p, y in zip(probs, labels, strict=True)
        )
        return torch.stack([*each])

    times = race(
        {"dcgc_jax": lambda: ours(*arrays).block_until_ready(), "torchmetrics": theirs}, 1e-3
    )
    row: list[Entry] = [Value(1000 * t, decimals=0) for t in times.values()]
    row += [Value(times["torchmetrics"] / times["dcgc_jax"], decimals=1, mark="×")]
    title = f"ECE of {n_run} × {n_row:,} × {n_class} probabilities, in ms ({machine()})"
    return Table(title, [*times, "Against torchmetrics"], [row])


def speed() -> None:
    """Print both tables. Compilation is left out."""
    jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS", "cpu"))
    warnings.filterwarnings("ignore", "Sparse")
    echo("\n".join(table().markdown() for table in (aggregation_table, ece_table)), nl=False)


if __name__ == "__main__":
    run_script(speed)
