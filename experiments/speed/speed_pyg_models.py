"""The GCN and DCGC's edge MLP in PyTorch Geometric: as usually written, and tuned."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm


class Sparse:
    """A CSR pattern and its transpose. `sparse(values, x)` is differentiable in both."""

    def __init__(self, rows: Tensor, cols: Tensor, shape: tuple[int, int]) -> None:
        self.sides = []
        for major, minor, size in ((rows, cols, shape), (cols, rows, shape[::-1])):
            order = (major * size[1] + minor).argsort()
            indptr = torch.searchsorted(major[order], torch.arange(size[0] + 1))
            self.sides.append((indptr.int(), minor[order].int(), order, size))
        self.back = self.sides[0][2].argsort()

    def matrices(self, values: Tensor, count: int = 2) -> list[Tensor]:
        return [
            torch.sparse_csr_tensor(indptr, cols, values.detach().index_select(0, order), size)
            for indptr, cols, order, size in self.sides[:count]
        ]

    def __call__(self, values: Tensor, x: Tensor, matrices: list[Tensor] | None = None) -> Tensor:
        matrices = matrices or self.matrices(
            values, 1 + (torch.is_grad_enabled() and x.requires_grad)
        )
        return _Product.apply(values, x, matrices, self.back)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, matrices: list, back: Tensor) -> Tensor:
        ctx.saved = x, matrices, back
        return matrices[0] @ x

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple:
        (x, matrices, back), g, d_values = ctx.saved, g.contiguous(), None
        if ctx.needs_input_grad[0]:
            dots = torch.sparse.sampled_addmm(matrices[0], g, x.T, beta=0)
            d_values = dots.values().index_select(0, back)
        return d_values, matrices[1] @ g if ctx.needs_input_grad[1] else None, None, None


class UsualGCN(nn.Module):
    """Dense features and an edge list; each call normalises the edges."""

    def __init__(self, edges: Tensor, sizes: tuple[int, ...], rates: tuple[float, ...]) -> None:
        super().__init__()
        self.edges, self.rates = edges, rates
        self.first, self.second = GCNConv(*sizes[:2]), GCNConv(*sizes[1:])

    def forward(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        x = self.first(dropout(x, self.rates[0], self.training), self.edges, weights).relu()
        return self.second(dropout(x, self.rates[1], self.training), self.edges, weights)

    def fix(self, x: Tensor, weights: Tensor | None) -> Callable[[], Tensor]:
        """The model on inputs that will not change."""
        return lambda: self(x, weights)


class TunedGCN(UsualGCN):
    """Sparse features, CSR products with stored transposes, and all that is constant cached."""

    def __init__(self, edges: Tensor, sizes: tuple[int, ...], rates: tuple[float, ...]) -> None:
        super().__init__(edges, sizes, rates)
        self.n_node = int(edges.max()) + 1
        looped, norm = gcn_norm(edges, num_nodes=self.n_node)
        self.adjacency = Sparse(looped[1], looped[0], (self.n_node, self.n_node))
        self.plain = norm, self.adjacency.matrices(norm)
        self.features: Any = None
        self.projected: Tensor | None = None

    def _normalise(self, weights: Tensor | None) -> tuple:
        if weights is None:
            return self.plain
        norm = gcn_norm(self.edges, weights, self.n_node)[1]
        return norm, self.adjacency.matrices(norm)

    def _project(self, x: Tensor) -> Tensor:
        weight, noisy = self.first.lin.weight.T, self.training and self.rates[0] > 0
        if noisy:
            return self._multiply(x, weight, noisy)
        learning = self.first.lin.weight.requires_grad
        if self.projected is None or (learning and not self.training):
            with torch.enable_grad():  # the score's X W also serves the next step
                self.projected = self._multiply(x, self.first.lin.weight.T, noisy)
        return self.projected

    def _multiply(self, x: Tensor, weight: Tensor, noisy: bool) -> Tensor:
        rate = self.rates[0] if noisy else 0
        if not x.is_sparse:
            return (x * (torch.rand_like(x) >= rate) / (1 - rate) if noisy else x) @ weight
        if self.features is None:
            pattern = Sparse(x.indices()[0], x.indices()[1], x.shape)
            self.features = pattern, pattern.matrices(x.values())
        (pattern, plain), values = self.features, x.values()
        if noisy:  # faster than `dropout`, which draws its mask one value at a time
            values = values * (torch.rand_like(values) >= rate) / (1 - rate)
        return pattern(values, weight.contiguous(), None if noisy else plain)

    def _hidden(self, x: Tensor, edges: tuple) -> Tensor:
        return (self.adjacency(edges[0], self._project(x), edges[1]) + self.first.bias).relu()

    def _output(self, hidden: Tensor, edges: tuple) -> Tensor:
        x = self.second.lin(dropout(hidden, self.rates[1], self.training))
        return self.adjacency(edges[0], x, edges[1]) + self.second.bias

    def forward(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        edges = self._normalise(weights)
        return self._output(self._hidden(x, edges), edges)

    def fix(self, x: Tensor, weights: Tensor | None) -> Callable[[], Tensor]:
        edges = self._normalise(weights)
        if self.rates[0]:
            return lambda: self._output(self._hidden(x, edges), edges)
        hidden = self._hidden(x, edges)
        return lambda: self._output(hidden, edges)


class EdgeMLP(nn.Module):
    """Tuned, its first layer runs per node and not per edge."""

    def __init__(self, n_class: int, tuned: bool) -> None:
        super().__init__()
        self.tuned, self.first = tuned, nn.Linear(2 * n_class, 4 * n_class)
        self.norm, self.last = nn.BatchNorm1d(4 * n_class), nn.Linear(4 * n_class, 1)

    def forward(self, logits: Tensor, edges: Tensor) -> Tensor:
        if self.tuned:
            a, b = (logits @ half.T for half in self.first.weight.chunk(2, dim=1))
            x = self.norm(a.index_select(0, edges[0]) + b.index_select(0, edges[1])).relu()
            x = x * (torch.rand_like(x) >= 0.7) / 0.3 if self.training else x
        else:
            x = self.first(torch.cat([logits[edges[0]], logits[edges[1]]], dim=1))
            x = dropout(self.norm(x).relu(), 0.7, self.training)
        return self.last(x).relu()[:, 0]
