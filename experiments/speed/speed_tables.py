"""Time reading and writing an edge table with text ids, beside Polars with the same id join.

python experiments/speed/speed_tables.py --edges 10000000 --nodes 1000000
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from dcgc_jax.data.tables import read_edges
from dcgc_jax.data.tables.write import Coded, write_columns

ENDS = ["source", "target"]


def seconds(job: Callable[[], object], repeats: int) -> float:
    """The best of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(path: Path, n_edge: int, n_node: int, repeats: int) -> None:
    """Print the times for the format of `path`."""
    rng, kind = np.random.default_rng(0), path.suffix[1:]
    ids = [f"user_{i}" for i in rng.permutation(n_node)]
    ends, weights = rng.integers(n_node, size=(2, n_edge)), rng.random(n_edge, np.float32)
    header, out = [*ENDS, "weight"], path.with_stem("out")
    write_columns(path, header, [*(Coded(ids, end) for end in ends), weights])

    def polars_read() -> pl.DataFrame:
        frame, nodes = getattr(pl, f"read_{kind}")(path), pl.DataFrame({"id": ids}).with_row_index()
        for end in ENDS:
            frame = frame.join(nodes, left_on=end, right_on="id", maintain_order="left")
            frame = frame.drop(end).rename({"index": end})
        return frame

    def polars_write() -> None:
        names = pl.Series(ids)
        columns = dict(zip(ENDS, map(names.gather, ends), strict=True)) | {"weight": weights}
        getattr(pl.DataFrame(columns), f"write_{kind}")(out)

    jobs: dict[str, Callable[[], object]] = {
        "read": lambda: read_edges(path, ids),
        "Polars read": polars_read,
        "write": lambda: write_columns(out, header, [*(Coded(ids, end) for end in ends), weights]),
        "Polars write": polars_write,
    }
    times = {name: seconds(job, repeats) for name, job in jobs.items()}
    ratio = (times["read"] + times["write"]) / (times["Polars read"] + times["Polars write"])
    print(kind, *(f"{name} {t:.2f} s" for name, t in times.items()), f"ratio {ratio:.2f}", sep="; ")


def main() -> None:
    """Compare on CSV and on Parquet."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("edges", 10_000_000), ("nodes", 1_000_000), ("repeats", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in ("edges.csv", "edges.parquet"):
            compare(Path(folder, name), args.edges, args.nodes, args.repeats)


if __name__ == "__main__":
    main()
