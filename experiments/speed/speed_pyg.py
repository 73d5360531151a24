"""PyG's side of `speed.py`: the seconds per epoch of each stage of the paper's table.

An epoch is one Adam step and one score on the validation nodes, as on our side. This process
never loads JAX, so its peak memory is PyG's own.
"""

import json
import sys
import warnings
from collections.abc import Callable

import numpy as np
import torch
from measuring import median_seconds
from speed_pyg_models import EdgeMLP, TunedGCN, UsualGCN
from speed_pyg_scalers import GATS, CaGCN, Linear
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

_MAX_SPARSE_DENSITY = 0.15


def time_stages(file: str, style: str, seconds: float) -> dict[str, float]:
    """`file` holds the graph, a split, and our logits for one set of parameters and weights."""
    with np.load(file) as stored:
        given = {name: torch.from_numpy(array) for name, array in stored.items()}
    x, edges, labels, train, val = (given[k] for k in ("x", "edges", "labels", "train", "val"))
    tuned, n_class = style == "tuned", given["logits"].shape[1]
    if tuned and x.count_nonzero() <= _MAX_SPARSE_DENSITY * x.numel():
        x = x.to_sparse()
    network = TunedGCN if tuned else UsualGCN
    model = network(edges, (*given["w0"].shape, n_class), tuple(given["rates"].tolist()))
    for i, layer in enumerate((model.first, model.second)):
        layer.lin.weight.data, layer.bias.data = given[f"w{i}"].T.contiguous(), given[f"b{i}"]
    error = (model.eval()(x, given["weights"]) - given["logits"]).abs().max()
    report = {"error": (error / given["logits"].abs().max()).item()}

    def per_epoch(net: nn.Module, logits: Callable[[], Tensor], fitting: Tensor) -> float:
        optimiser = torch.optim.Adam(net.parameters(), lr=0.01, weight_decay=5e-4, fused=tuned)
        rows, scored = fitting.nonzero()[:, 0], val.nonzero()[:, 0]

        def epoch() -> float:
            net.train(), model.train(), optimiser.zero_grad()
            cross_entropy(logits()[rows], labels[rows]).backward()
            optimiser.step()
            net.eval(), model.eval()
            with torch.no_grad():
                return cross_entropy(logits()[scored], labels[scored]).item()

        best, cores = median_seconds(epoch, seconds), torch.get_num_threads()
        if tuned and cores > 1:  # a seed per core, supposing that they would not slow one another
            torch.set_num_threads(1)
            best = min(best, median_seconds(epoch, seconds) / cores)
            torch.set_num_threads(cores)
        return best

    report["backbone"] = per_epoch(model, lambda: model(x), train)
    model.requires_grad_(False).eval()
    model.projected = None
    plain, mlp = model(x), EdgeMLP(n_class, tuned)
    report["decisive"] = per_epoch(mlp, lambda: model(x, mlp(plain, edges)), train)
    for prefix, weights in (("", None), ("dcgc+", given["weights"])):
        frozen = model.eval().fix(x, weights)
        noiseless = frozen()
        scalers = {
            "ts": Linear(1),
            "vs": Linear(n_class),
            "cagcn": CaGCN(network(edges, (n_class, 16, 1), (0.5, 0.5))),
            "gats": GATS(edges, train, n_class, val if tuned else None),
        }
        for name, net in scalers.items():

            def logits(
                net: nn.Module = net, noisy: Callable = frozen, h: Tensor = noiseless
            ) -> Tensor:
                return net(noisy() if net.training else h)

            report[prefix + name] = per_epoch(net, logits, val)
    return report


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    print(json.dumps(time_stages(sys.argv[1], sys.argv[2], float(sys.argv[3]))))
