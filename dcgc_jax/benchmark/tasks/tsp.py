"""TSP: which of the edges to each city's nearest neighbours lie on the shortest tour."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from dcgc_jax.benchmark.task import GraphSet, Split, Task
from dcgc_jax.benchmark.tasks import places
from dcgc_jax.benchmark.tasks.graphsets import concatenate, one_graph
from dcgc_jax.benchmark.tasks.splits import choose, consecutive, scaled, share, stream
from dcgc_jax.benchmark.tasks.tour_cache import cached_tours
from dcgc_jax.benchmark.tasks.tsp_text import Instance, holds_instances, read_instances
from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import File

_ENDINGS = tuple(f"{part}.txt" for part in Split._fields)
_N_NEIGHBOUR = 25
_CITIES = (50, 100)


def tsp(scale: float, data_dir: places.DataDir) -> Task:
    """The published files if a data folder has them, or else generated instances."""

    def published(path: Path, files: dict[str, File]) -> Task | None:
        files = {name: file for name, file in files.items() if "tsp50-500_" in name}
        return _read_parts(path, files, scale)

    found = places.read_first(places.roots(data_dir), ["tsp", "tsp.zip"], published, "tsp")
    return found or _generate(scale)


def read_tsp(path: Path, files: dict[str, File], scale: float) -> Task | None:
    """Read `*train.txt`, `*val.txt` and `*test.txt`, or split the only TSP file 80/10/10."""
    texts = [file for name, file in files.items() if name.lower().endswith((".txt", ".txt.gz"))]
    if not (found := list(filter(holds_instances, texts))):
        return None
    if sum(name.endswith(_ENDINGS) for name in files) > 1:
        return _read_parts(path, files, scale)
    if len(found) > 1:
        raise InputError(
            f"{path}: holds {len(found)} TSP files; give the path of one, or end their names in "
            f"{', '.join(_ENDINGS)}"
        )
    return read_tsp_file(found[0], scale)


def read_tsp_file(file: File, scale: float) -> Task:
    """Split one file's instances 80/10/10, in their order."""
    instances = read_instances(file)
    if len(instances) < 3:
        raise InputError(f"{file}: a split needs at least 3 instances, got {len(instances)}")
    held = max(1, round(len(instances) / 10))
    sizes = [len(instances) - 2 * held, held, held]
    return _shrunk(places.title(file), instances, sizes, scale, f"{file} (split 80/10/10)")


def _read_parts(path: Path, files: dict[str, File], scale: float) -> Task | None:
    prefix = places.only_prefix(path, files, _ENDINGS)
    if prefix is None:
        return None
    names = [prefix + ending for ending in _ENDINGS]
    parts = [read_instances(file) for file in places.require(path, files, names)]
    instances = [instance for part in parts for instance in part]
    return _shrunk(places.title(path), instances, list(map(len, parts)), scale, str(path))


def _shrunk(
    name: str, instances: list[Instance], sizes: list[int], scale: float, source: str
) -> Task:
    keep, splits = choose(consecutive(sizes), np.zeros(len(instances)), scale)
    return _task(name, list(compress(instances, keep)), splits, scale, share(source, keep))


def _generate(scale: float) -> Task:
    sizes = scaled((10_000, 1_000, 1_000), scale)
    rngs = (stream("tsp", part, i) for part, size in enumerate(sizes) for i in range(size))
    cities = [rng.random((rng.integers(*_CITIES, endpoint=True), 2)) for rng in rngs]
    instances = list(map(Instance, cities, cached_tours(cities)))
    source = "generated, {} to {} cities, with exact tours".format(*_CITIES)
    return _task("tsp", instances, consecutive(sizes), scale, source)


def _task(
    name: str, instances: Sequence[Instance], splits: tuple[Split, ...], scale: float, source: str
) -> Task:
    graphs = list(map(_graph, instances))
    return Task(
        name=name,
        level="edge",
        graphs=concatenate(graphs),
        splits=splits,
        n_output=2,
        metric="f1",
        settings="tsp",
        scale=scale,
        source=source,
        references={"2 nearest neighbours": _nearest_rule([graphs[i] for i in splits[0].test])},
    )


def _graph(instance: Instance) -> GraphSet:
    """Each city sends edges to its nearest others, the nearest first."""
    cities, tour = instance
    n_city, k = len(cities), min(_N_NEIGHBOUR, len(cities) - 1)
    lengths, near = KDTree(cities).query(cities, k + 1)
    # Among cities that coincide, a city need not be its own nearest.
    others = np.argsort(near == np.arange(n_city)[:, None], axis=1, kind="stable")[:, :k]
    lengths, receivers = (np.take_along_axis(a, others, axis=1).ravel() for a in (lengths, near))
    senders, stop = np.repeat(np.arange(n_city), k), np.argsort(tour)
    on_tour = np.isin(np.abs(stop[senders] - stop[receivers]), (1, n_city - 1))
    return one_graph(cities, senders, receivers, on_tour, lengths[:, None].astype(np.float32))


def _nearest_rule(graphs: Sequence[GraphSet]) -> float:
    """F1, over all edges, of calling the two shortest out of each city positive."""
    rows = [graph.labels.reshape(len(graph.nodes), -1) for graph in graphs]
    hits = sum(row[:, :2].sum() for row in rows)
    return 2 * hits / sum(2 * len(row) + row.sum() for row in rows)
