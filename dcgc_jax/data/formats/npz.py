"""Whole data sets in one `.npz` file: the gnn-benchmark and heterophilous-graphs layouts."""

import scipy.sparse as sp

from dcgc_jax.data.contents import Contents
from dcgc_jax.data.splits import Splits
from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import Npz, check_range, checked_csr, integers, open_npz
from dcgc_jax.storage.streams import File


def read_npz(path: File) -> Contents:
    """Read either layout, as the names of the arrays say."""
    with open_npz(path) as npz:
        if "adj_indptr" in npz:
            return _gnn_benchmark(npz)
        if "node_features" in npz:
            return _heterophilous(npz)
        raise InputError(
            f"{path}: not a data set. Expected the gnn-benchmark arrays (adj_*, attr_*, labels) or "
            f"the heterophilous ones (node_features, node_labels, edges); it holds {npz.listing()}"
        )


def _gnn_benchmark(npz: Npz) -> Contents:
    adjacency = _csr(npz, "adj")
    features = npz["attr_matrix"] if "attr_matrix" in npz else _csr(npz, "attr")
    if adjacency.shape != features.shape[:1] * 2:
        raise InputError(
            f"{npz.path}: the adjacency has shape {adjacency.shape}, "
            f"but the features have shape {features.shape}"
        )
    if not (adjacency.data >= 0).all():
        raise InputError(f"{npz.path}, array 'adj_data': holds NaN or negative values")
    node_ids = npz.text("node_names")
    if node_ids is not None and len(node_ids) != adjacency.shape[0]:
        raise InputError(f"{npz.path}: {len(node_ids)} node names for {adjacency.shape[0]} nodes")
    senders, receivers = adjacency.nonzero()
    return Contents(
        senders, receivers, features, npz["labels"], npz.text("class_names"), node_ids=node_ids
    )


def _heterophilous(npz: Npz) -> Contents:
    where = f"{npz.path}, array 'edges'"
    features, edges = npz["node_features"], integers(where, npz["edges"])
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise InputError(f"{where}: expected shape [E, 2], got {list(edges.shape)}")
    if features.ndim == 2:
        check_range(where, "node", edges, len(features))
    masks = [f"{part}_masks" for part in Splits._fields]
    splits = Splits(*(npz[name] for name in masks)) if any(name in npz for name in masks) else None
    return Contents(edges[:, 0], edges[:, 1], features, npz["node_labels"], splits=splits)


def _csr(npz: Npz, prefix: str) -> sp.csr_array:
    arrays = (npz[f"{prefix}_{part}"] for part in ("data", "indices", "indptr", "shape"))
    return checked_csr(f"{npz.path}, arrays '{prefix}_*'", *arrays)
