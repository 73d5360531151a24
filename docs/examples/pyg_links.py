"""Calibrate a PyTorch Geometric link model: python pyg_links.py [DATASET]. Needs PyTorch."""

import sys
from typing import Any

import numpy as np
import torch
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.transforms import RandomLinkSplit

from dcgc_jax import calibrate_links, load_dataset, nll

# What you already have: a split of the edges, and a model that scores pairs.
seed_everything(0)
graph = load_dataset(*sys.argv[1:]).graph
data = Data(
    x=torch.tensor(np.array(graph.nodes)),
    edge_index=torch.tensor(np.array([graph.senders, graph.receivers])).long(),
)
train, val, test = RandomLinkSplit(0.1, 0.1, is_undirected=True)(data)
model = GCN(data.num_features, 32, 2)


def score(split: Data) -> tuple[torch.Tensor, torch.Tensor]:
    z = model(split.x, split.edge_index)
    return z, z[split.edge_label_index].prod(0).sum(1)


optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(50):
    optimiser.zero_grad()
    loss = torch.nn.functional.binary_cross_entropy_with_logits(score(train)[1], train.edge_label)
    loss.backward()
    optimiser.step()
(z, logits), (test_z, test_logits) = score(val), score(test)


# The calibration: fit on the validation pairs, and apply to any others.
def calibrated(**options: Any) -> np.ndarray:
    result = calibrate_links(
        val, val.edge_label_index, val.edge_label, logits=logits, embeddings=z, **options
    )
    return result.calibrator.apply(
        test, pairs=test.edge_label_index, logits=test_logits, embeddings=test_z
    ).probs


for method in ("uncalibrated", "auto"):
    print(f"{method}: NLL {nll(calibrated(method=method), test.edge_label):.4f}")

# Half of those pairs are links. Among all pairs that are no edge yet, few are.
unobserved = (data.num_nodes * (data.num_nodes - 1) - val.num_edges) / 2
hidden = (data.num_edges - val.num_edges) / 2
absent = test.edge_label.numpy() == 0
for base_rate in (None, hidden / unobserved):
    mean = calibrated(base_rate=base_rate)[absent].mean()
    print(f"base_rate={base_rate}: an absent pair gets {mean:.2g} on average")
