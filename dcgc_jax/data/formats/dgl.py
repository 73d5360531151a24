"""DGL's layout of Reddit (Hamilton et al., 2017): `reddit_data.npz` and `reddit_graph.npz`."""

from dcgc_jax.data.contents import Contents
from dcgc_jax.data.splits import Splits
from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import open_npz, read_sparse
from dcgc_jax.storage.streams import File

FILES = ("reddit_data.npz", "reddit_graph.npz")


def read_reddit(folder: File) -> Contents:
    """Read both files. `node_types` gives the split: 1 training, 2 validation, 3 test."""
    data_path, graph_path = (folder / name for name in FILES)
    with open_npz(data_path) as npz:
        features, labels, types = npz["feature"], npz["label"], npz["node_types"]
    with open_npz(graph_path) as npz:
        adjacency = read_sparse(npz)
    if adjacency.shape != features.shape[:1] * 2:
        raise InputError(
            f"{graph_path}: has shape {adjacency.shape}, but the features have shape "
            f"{features.shape}"
        )
    splits = Splits(types == 1, types == 2, types == 3)
    return Contents(adjacency.row, adjacency.col, features, labels, splits=splits)
