"""The baseline of `benchmark_speed.py`: the benchmark's GCN and GatedGCN in PyTorch Geometric."""

import time
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MessagePassing, SimpleConv, global_mean_pool
from torch_geometric.utils import scatter

from dcgc_jax.benchmark.task import Task


class Gcn(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean = SimpleConv(aggr="mean")
        self.linear, self.norm = nn.Linear(width, width), nn.BatchNorm1d(width)

    def forward(self, h: Any, e: Any, data: Data, last: bool) -> tuple:
        x = self.linear(self.mean(h, data.edge_index))
        return h + self.norm(x * data.node_size).relu(), e


class GatedGcn(MessagePassing):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.A, self.B, self.C, self.D, self.E = (nn.Linear(width, width) for _ in range(5))
        self.norm, self.edge_norm = nn.BatchNorm1d(width), nn.BatchNorm1d(width)

    def forward(self, h: Any, e: Any, data: Data, last: bool) -> tuple:
        t = self.edge_updater(data.edge_index, d=self.D(h), f=self.E(h), c=self.C(e))
        gates = t.sigmoid()
        total = self.propagate(data.edge_index, b=self.B(h), gates=gates)
        mass = scatter(gates, data.edge_index[1], dim_size=len(h))
        h = h + self.norm((self.A(h) + total / (mass + 1e-6)) * data.node_size).relu()
        return h, None if last else e + self.edge_norm(t * data.edge_size).relu()

    def edge_update(self, d_j: torch.Tensor, f_i: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
        return c + d_j + f_i

    def message(self, b_j: torch.Tensor, gates: torch.Tensor) -> torch.Tensor:
        return gates * b_j


class Network(nn.Module):
    """The model that has the Flax parameters `params`."""

    def __init__(self, task: Task, params: dict[str, Any]) -> None:
        super().__init__()
        self.level, self.edge_encoder = task.level, None
        if table := params["encoder"].get("table") is not None:
            self.encoder = nn.Embedding.from_pretrained(_tensor(params["encoder"]["table"]), False)
        else:
            self.encoder = _linear(params["encoder"]["linear"])
        if "edge_encoder" in params:
            self.edge_encoder = _linear(params["edge_encoder"]["linear"])
        self.table, self.layers = table, nn.ModuleList()
        while own := params.get(f"layer_{len(self.layers)}"):
            layer = (GatedGcn if self.edge_encoder else Gcn)(len(own["norm"]["scale"]))
            for name, values in own.items():
                if "kernel" in values:
                    setattr(layer, name, _linear(values))
                else:
                    norm = getattr(layer, name)
                    norm.weight.data = _tensor(values["scale"])
                    norm.bias.data = _tensor(values["offset"])
            self.layers.append(layer)
        first, second, third = (_linear(params["head"][f"linear_{i}"]) for i in range(3))
        self.head = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), third)

    def forward(self, data: Data) -> torch.Tensor:
        h, e = self.encoder(data.x[:, 0] if self.table else data.x), None
        if self.edge_encoder:
            e = self.edge_encoder(torch.ones(data.num_edges, self.edge_encoder.in_features))
        for layer in self.layers:
            h, e = layer(h, e, data, layer is self.layers[-1])
        return self.head(global_mean_pool(h, data.batch) if self.level == "graph" else h)


def _tensor(array: Any) -> torch.Tensor:
    return torch.tensor(np.array(array))


def _linear(params: dict[str, Any]) -> nn.Linear:
    linear = nn.Linear(*params["kernel"].shape)
    linear.weight.data = _tensor(params["kernel"]).T.contiguous()
    linear.bias.data = _tensor(params["bias"])
    return linear


def loader(task: Task, graphs: np.ndarray, size: int, *, shuffle: bool = False) -> DataLoader:
    """Batches of the task's `graphs`."""
    data = task.graphs
    node_cuts, edge_cuts = np.cumsum(data.n_node)[:-1], np.cumsum(data.n_edge)[:-1]
    nodes = np.split(data.nodes, node_cuts)
    senders, receivers = np.split(data.senders, edge_cuts), np.split(data.receivers, edge_cuts)
    labels = data.labels[:, None] if task.level == "graph" else np.split(data.labels, node_cuts)
    items = [
        Data(
            x=_tensor(nodes[g]),
            edge_index=_tensor([senders[g], receivers[g]]).long(),
            y=_tensor(labels[g]).long(),
            node_size=torch.full((len(nodes[g]), 1), len(nodes[g]) ** -0.5),
            edge_size=torch.full((len(senders[g]), 1), max(len(senders[g]), 1) ** -0.5),
        )
        for g in graphs
    ]
    return DataLoader(items, size, shuffle=shuffle)


def loss(task: Task, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    weights = None
    if task.metric == "balanced_accuracy":
        weights = 1 - labels.bincount(minlength=task.n_output) / len(labels)
    return cross_entropy(outputs, labels, weights)


def time_epochs(task: Task, network: Network, size: int, rate: float, epochs: int) -> list[float]:
    """The seconds of each epoch: training, then the validation loss."""
    fitting = loader(task, task.splits[0].train, size, shuffle=True)
    held_out = list(loader(task, task.splits[0].val, size))
    optimiser, seconds = torch.optim.Adam(network.parameters(), rate, fused=True), []
    for _ in range(epochs):
        start = time.perf_counter()
        network.train()
        for data in fitting:
            optimiser.zero_grad()
            loss(task, network(data), data.y).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            for data in held_out:
                loss(task, network(data), data.y)
        seconds.append(time.perf_counter() - start)
    return seconds
