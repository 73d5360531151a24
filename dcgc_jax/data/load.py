"""`load_dataset`: from a name or a path to a checked data set."""

import logging
import os
from pathlib import Path

from dcgc_jax.data.dataset import Dataset, assemble
from dcgc_jax.data.formats.detect import read_path
from dcgc_jax.data.locate import load_entry
from dcgc_jax.data.registry import REGISTRY
from dcgc_jax.data.synthetic import synthetic_graph
from dcgc_jax.errors import InputError

_log = logging.getLogger("dcgc_jax")


def load_dataset(
    name_or_path: str | os.PathLike[str] | None = None,
    *,
    data_dir: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Load a node-classification data set.

    Benchmark formats give an undirected graph without repeats or self-loops. A folder of `edges`,
    `features` and `labels` tables gives its edges as they are. Features are never normalised, but
    those of `dblp` and `corafull` are made binary, as in PyTorch Geometric.

    Args:
        name_or_path: A name in any case (`cora`, `citeseer`, `pubmed`, `photo`, `computers`,
            `dblp`, `corafull`, `chameleon`, `minesweeper`, `arxiv`, `reddit`, `synthetic`), or the
            path of a file or folder. None is `synthetic`. Write `./cora` for a folder of that name.
        data_dir: Where to look for a name, before `$DCGC_DATA` and the user's cache. Files that
            none of them has are downloaded into the cache.

    Raises:
        InputError: If the name is unknown, or the files are missing, damaged or too large.
    """
    name = name_or_path.lower() if isinstance(name_or_path, str) else None
    if name_or_path is None or name == "synthetic":
        dataset = synthetic_graph()
    elif name in REGISTRY:
        dataset = load_entry(REGISTRY[name], data_dir)
    else:
        path = Path(os.path.expanduser(name_or_path))
        bare_word = name is not None and not any(mark in name for mark in "./\\")
        if name == "" or (bare_word and not os.path.exists(path)):
            raise InputError(
                f"unknown data set {name_or_path!r}; give the path of a file or folder, or one of "
                f"{', '.join(REGISTRY)}, synthetic"
            )
        contents = read_path(path)
        title = Path(os.path.abspath(path)).name if path.is_dir() else path.stem
        dataset = assemble(contents, name=title, source=str(path))
    _log.info("Loaded %s from %s", dataset.name, dataset.source)
    return dataset
