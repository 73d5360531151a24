"""The widths and schedules of Dwivedi et al. (2020), by the `settings` name that a task carries."""

from dataclasses import dataclass, field

from dcgc_jax.benchmark.task import Task


@dataclass(frozen=True)
class Architecture:
    """A network's sizes and switches.

    Attributes:
        width: Of every layer; for GAT, of all heads together.
        depth: The number of layers.
        residual: Add each layer's input to its output.
        batch_norm: Normalise each channel over the batch.
        graph_norm: Divide by the square root of the graph's size, before batch norm.
        dropout: The rate on each layer's input.
        self_loops: Give every node a self-loop.
        bare: No encoder and no head: the first layer reads the features, the last gives the logits.
        pool_width: DiffPool's width before pooling and before its head.
        clusters: DiffPool's number of clusters.
    """

    width: int
    depth: int = 4
    residual: bool = True
    batch_norm: bool = True
    graph_norm: bool = True
    dropout: float = 0.0
    self_loops: bool = False
    bare: bool = False
    pool_width: int = 0
    clusters: int = 0


@dataclass(frozen=True)
class Schedule:
    """Adam, with the rate halved whenever the validation loss stalls.

    Attributes:
        batch_size: Graphs per step.
        rate: The first learning rate.
        patience: The rate is halved after more bad epochs in a row than this.
        floor: Training ends once the rate is below this.
        epochs: Training ends after this many epochs at the latest.
        seeds: The published runs; each is repeated on every fold.
        weight_decay: Times the parameters, added to the gradient.
        share: Of the full data's steps in an epoch. A bad epoch counts for only this much while the
            model shows no overfitting, so that the patience lasts as many steps as on all the data.
    """

    batch_size: int = 128
    rate: float = 1e-3
    patience: int = 5
    floor: float = 1e-5
    epochs: int = 1000
    seeds: tuple[int, ...] = (41, 95, 12, 35)
    weight_decay: float = 0.0
    share: float = field(default=1.0, repr=False)


_COLUMNS = ("mlp", "gated-mlp", "gcn", "sage", "gin", "gat", "monet", "gatedgcn", "diffpool")
_TU_WIDTHS = (128, 128, 128, 96, 96, 128, 80, 64)
_ZINC_WIDTHS = (150, 135, 145, 108, 110, 144, 90, 70, 56)
WIDTHS = {
    "mnist": (168, 150, 146, 108, 110, 152, 90, 70, 32),
    "cifar10": (168, 150, 146, 108, 110, 152, 90, 70, 32),
    "pattern": (150, 135, 146, 106, 110, 152, 90, 70, 32),
    "cluster": (150, 135, 146, 106, 110, 152, 90, 70, 32),
    "tsp": (144, 144, 128, 96, 80, 128, 80, 64, 32),
    "zinc": _ZINC_WIDTHS,
    "molecules": _ZINC_WIDTHS,
    "enzymes": (*_TU_WIDTHS, 64),
    "dd": (*_TU_WIDTHS, 8),
    "proteins": (*_TU_WIDTHS, 22),
    "correlated": (*_TU_WIDTHS, 64),
    "cora": (16, 16, 16, 16, 16, 64, 16, 16, 16),
}
_TU_RATES = {
    "enzymes": (1e-3, 1e-3, 7e-4, 7e-4, 7e-3, 1e-3, 1e-3, 7e-4, 7e-3),
    "dd": (1e-4, 1e-4, 1e-5, 1e-5, 1e-3, 5e-5, 7e-5, 1e-5, 5e-4),
    "proteins": (1e-4, 1e-4, 7e-4, 7e-5, 7e-3, 1e-3, 7e-5, 1e-4, 1e-3),
}
_SCHEDULES = {
    "tsp": Schedule(batch_size=64, patience=10, epochs=500, seeds=(41, 42)),
    "molecules": Schedule(batch_size=32, patience=10),
    "correlated": Schedule(batch_size=64),
}
_CLUSTER_SHARE = 0.15
_MNIST_TRAINING_GRAPHS = 55_000


def _column(model: str) -> int:
    """A model without published settings takes GCN's."""
    model = "gatedgcn" if model == "gatedgcn-e" else model
    return _COLUMNS.index(model if model in _COLUMNS else "gcn")


def default_architecture(task: Task, model: str) -> Architecture:
    """The published sizes of `model` on `task`."""
    width = WIDTHS[task.settings][_column(model)]
    if model == "diffpool":
        clusters = max(int(_CLUSTER_SHARE * int(task.graphs.n_node.max())), 1)
        pool_width = 16 if task.settings == "cifar10" else width
        return Architecture(width, pool_width=pool_width, clusters=clusters)
    if task.settings == "cora":
        return Architecture(
            width,
            depth=2,
            residual=False,
            batch_norm=False,
            graph_norm=False,
            dropout=0.6 if model == "gat" else 0.5,
            self_loops=True,
            bare=task.level == "node",
        )
    shallow = task.settings == "tsp" and model in ("mlp", "gated-mlp")
    return Architecture(width, depth=3 if shallow else 4)


def default_schedule(task: Task, model: str) -> Schedule:
    """The published schedule of `model` on `task`. Change it with `dataclasses.replace`."""
    if task.settings in _TU_RATES:
        size = 10 if (task.settings, model) == ("dd", "diffpool") else 20
        rate = _TU_RATES[task.settings][_column(model)]
        return Schedule(size, rate, patience=25, floor=1e-6, seeds=(41,))
    if task.settings == "cora":
        rate = 5e-3 if model == "gat" else 1e-2
        return Schedule(1, rate, patience=300, epochs=300, weight_decay=5e-4)
    return _SCHEDULES.get(task.settings, Schedule())


def data_share(task: Task) -> float:
    """How much of the published training data the task holds."""
    if task.settings == "mnist":  # which without the published files is small at any scale
        return min(len(task.splits[0].train) / _MNIST_TRAINING_GRAPHS, 1.0)
    return task.scale
