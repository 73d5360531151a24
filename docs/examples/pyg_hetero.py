"""Calibrate a model on a HeteroData: python pyg_hetero.py. Needs the torch extra."""

import torch
from torch_geometric import seed_everything
from torch_geometric.data import HeteroData
from torch_geometric.nn import GraphSAGE, to_hetero
from torch_geometric.transforms import ToUndirected

from dcgc_jax import calibrate, nll

# What you already have. Here papers have one of three topics, and authors mostly keep to one.
seed_everything(0)
n = 3000
topics, papers = torch.randint(3, (n,)), torch.arange(n).repeat(2)
fields = torch.where(torch.rand(2 * n) < 0.8, topics[papers], torch.randint(3, (2 * n,)))
data = HeteroData()
data["paper"].x, data["paper"].y = torch.randn(n, 8) + torch.eye(3, 8)[topics], topics
data["author"].x = torch.randn(600, 8)
authors = 3 * torch.randint(200, (2 * n,)) + fields
data["author", "writes", "paper"].edge_index = torch.stack([authors, papers])
data = ToUndirected()(data)
train, val, test = (torch.arange(n) % 3 == part for part in range(3))

model = to_hetero(GraphSAGE(8, 16, 2, 3), data.metadata())
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(60):
    optimiser.zero_grad()
    logits = model(data.x_dict, data.edge_index_dict)["paper"]
    torch.nn.functional.cross_entropy(logits[train], topics[train]).backward()
    optimiser.step()
logits = model(data.x_dict, data.edge_index_dict)["paper"]

# The calibration.
for method in ("ts", "auto"):
    result = calibrate(
        data, topics, val, logits=logits, train_mask=train, node_type="paper", method=method
    )
    print(f"{method}: NLL {nll(result.probs, topics, mask=test):.4f}")
print("auto relied most on:", *list(result.explanation["contributions"])[:3], sep="\n  ")
