"""The raw layout of Open Graph Benchmark node sets (Hu et al., 2020), such as ogbn-arxiv."""

import warnings

import numpy as np

from dcgc_jax.data.contents import Contents
from dcgc_jax.data.splits import Splits
from dcgc_jax.data.tables.text import open_lines
from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import check_range
from dcgc_jax.storage.streams import File

FILES = tuple(
    f"raw/{name}.csv.gz"
    for name in ("edge", "node-feat", "node-label", "num-node-list", "num-edge-list")
)


def read_ogb(folder: File) -> Contents:
    """Read `raw/*.csv.gz`, and the split under `split/` if there is exactly one."""
    edge_path, feature_path, label_path, *count_paths = (folder / name for name in FILES)
    n_node, n_edge = (int(_read(path, np.int64, 1, 1)[0, 0]) for path in count_paths)
    edges = _read(edge_path, np.int64, n_edge, 2)
    check_range(edge_path, "node", edges, n_node)
    features = _read(feature_path, np.float32, n_node, None)
    if (bad := np.flatnonzero(~np.isfinite(features).all(axis=1))).size:
        raise InputError(f"{feature_path}, line {bad[0] + 1}: NaN or infinite feature")
    labels = _read(label_path, np.float64, n_node, 1)
    return Contents(edges[:, 0], edges[:, 1], features, labels, splits=_split(folder, n_node))


def _split(folder: File, n_node: int) -> Splits | None:
    root = folder / "split"
    schemes = [path for path in root.iterdir() if path.is_dir()] if root.exists() else []
    if len(schemes) != 1:
        return None
    masks = np.zeros((3, 1, n_node), bool)
    for mask, part in zip(masks, ("train", "valid", "test"), strict=True):
        path = schemes[0] / f"{part}.csv.gz"
        nodes = _read(path, np.int64, None, 1)
        check_range(path, "node", nodes, n_node)
        mask[0, nodes[:, 0]] = True
    return Splits(*masks)


def _read(path: File, dtype: type, n_row: int | None, n_column: int | None) -> np.ndarray:
    with open_lines(path) as lines, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*input contained no data")
        try:
            values: np.ndarray = np.loadtxt(lines, dtype, delimiter=",", ndmin=2)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
    if not values.size:
        values = values.reshape(0, n_column or 0)
    if n_row is not None and len(values) != n_row:
        raise InputError(
            f"{path}: expected {n_row:,} rows, got {len(values):,}; "
            "a file is cut off, or the folder does not hold a single graph"
        )
    if n_column is not None and values.shape[1] != n_column:
        raise InputError(f"{path}: expected {n_column} columns, got {values.shape[1]}")
    return values
