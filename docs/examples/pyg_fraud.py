"""Calibrate a PyTorch Geometric fraud score: python pyg_fraud.py. Needs the torch extra."""

import torch
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import to_undirected

from dcgc_jax import calibrate, nll

# What you already have. Here 5% of the accounts are frauds, and they deal with each other.
seed_everything(0)
n = 8000
fraud = torch.rand(n) < 0.05
rings = fraud.nonzero()[:, 0][torch.randint(int(fraud.sum()), (2, 400))]
edges = to_undirected(torch.cat([torch.randint(n, (2, 3 * n)), rings], dim=1))
data = Data(x=torch.randn(n, 8) + 0.4 * fraud[:, None], edge_index=edges, y=fraud.float())
train, val, test = (torch.arange(n) % 3 == part for part in range(3))

model = GraphSAGE(data.num_features, 16, 2, 1)
criterion = torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor(19.0))
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(40):
    optimiser.zero_grad()
    criterion(model(data.x, edges)[train, 0], data.y[train]).backward()
    optimiser.step()
logits = model(data.x, edges)

# The calibration, with a threshold that finds 80% of the frauds.
result = calibrate(data, data.y, val, logits=logits, train_mask=train, recall=0.8)

truth, flagged = fraud[test].numpy(), result.flagged[test.numpy()]
for name, probs in (("model", logits.detach().sigmoid()[:, 0]), ("auto", result.probs)):
    print(f"{name}: NLL {nll(probs, data.y, mask=test):.4f}, expects {probs.mean():.1%} frauds")
print(
    f"flagged {flagged.mean():.0%} of the accounts, and {flagged[truth].mean():.0%} of the frauds"
)
print("wrote", result.report("fraud.html", labels=data.y, mask=test))
