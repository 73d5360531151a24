"""The four scalers in PyTorch Geometric. Each maps all nodes' logits to calibrated ones."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, softplus
from torch_geometric.utils import add_remaining_self_loops, scatter, softmax


class Linear(nn.Module):
    """TS with one multiplier, or VS with a multiplier and a bias per class."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(size))
        self.bias = nn.Parameter(torch.zeros(size), requires_grad=size > 1)

    def forward(self, logits: Tensor) -> Tensor:
        return logits * self.scale + self.bias


class CaGCN(nn.Module):
    def __init__(self, gcn: nn.Module) -> None:
        super().__init__()
        self.gcn = gcn

    def forward(self, logits: Tensor) -> Tensor:
        return logits * (self.gcn(logits).exp() + 1.1).log()


class GATS(nn.Module):
    """Given `targets`, it keeps only the edges into those nodes."""

    def __init__(self, edges: Tensor, train: Tensor, n_class: int, targets: Tensor | None) -> None:
        super().__init__()
        self.kind = torch.zeros(len(train), dtype=torch.long)
        self.kind[edges[1, train[edges[0]]]] = 1
        self.kind[train] = 2
        edges = add_remaining_self_loops(edges, num_nodes=len(train))[0]
        self.edges = edges if targets is None else edges[:, targets[edges[1]]]
        self.heads = nn.Linear(n_class, 8, bias=False)
        self.gamma, self.base = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(()))
        self.omega = nn.Parameter(torch.zeros(()))

    def forward(self, logits: Tensor) -> Tensor:
        (u, v), n_node = self.edges, len(logits)
        low, high = logits.aminmax(dim=1, keepdim=True)
        profile = ((logits - low) / (high - low + 1e-12)).sort(1, descending=True).values
        gamma = torch.cat([torch.ones(1), self.gamma]).index_select(0, self.kind)[:, None]
        scaled, confidence = logits / gamma, logits.softmax(1).amax(1)
        scores = leaky_relu((scaled.index_select(0, u) * scaled.index_select(0, v)).sum(1), 0.2)
        messages = (gamma * self.heads(profile)).index_select(0, u)
        pooled = scatter(softmax(scores, v, num_nodes=n_node)[:, None] * messages, v, 0, n_node)
        gap = scatter(confidence[v] - confidence[u], v, 0, n_node, "mean")[:, None]
        return logits / (softplus(pooled + self.omega * gap).mean(1, keepdim=True) + self.base)
