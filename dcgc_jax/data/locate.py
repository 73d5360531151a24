"""Finding a named data set on disk, or downloading it into the user's cache."""

import dataclasses
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dcgc_jax.data import download
from dcgc_jax.data.dataset import Dataset, assemble
from dcgc_jax.data.registry import Entry, Layout
from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import reading

_log = logging.getLogger("dcgc_jax")


def load_entry(entry: Entry, data_dir: str | os.PathLike[str] | None) -> Dataset:
    """Look in `data_dir`, `$DCGC_DATA` and the cache, then download. Only the cache is written."""
    cache = cache_dir()
    for root in data_dirs(data_dir):
        with reading(root):
            found = _find(entry, root, refuse_partial=root != cache)
        if found:
            return _read(entry, *found)
        _log.warning("%s is not in %s", entry.name, root)
    with reading(cache):
        found = _find(entry, cache, refuse_partial=False)
    if found:
        return _read(entry, *found)
    return _download(entry, cache, advised=next(data_dirs(data_dir), cache) / entry.name)


def data_dirs(data_dir: str | os.PathLike[str] | None) -> Iterator[Path]:
    """`data_dir` and `$DCGC_DATA`, as far as they are given. They need not exist."""
    for root in (Path(x).expanduser() for x in (data_dir, os.environ.get("DCGC_DATA")) if x):
        with reading(root):
            if root.exists() and not root.is_dir():
                raise InputError(f"{root}: the data directory is a file, not a folder")
        yield root


def cache_dir() -> Path:
    """Where downloads and generated data are kept."""
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path(os.path.expanduser("~/.cache"))) / "dcgc_jax"


def _find(entry: Entry, root: Path, *, refuse_partial: bool) -> tuple[Layout, Path] | None:
    """The first complete set of files under `root`. Folder names match in any case (PubMed)."""
    children = sorted(root.iterdir(), reverse=True) if root.is_dir() else []
    folders = [
        child / inner
        for top, _, inner in (
            name.partition("/") for name in (entry.name, f"{entry.name}/raw", *entry.folders)
        )
        for child in children
        if child.name.lower() == top
    ]
    partial = None
    for layout in entry.layouts:
        for folder in folders:
            missing = [name for name in layout.files if not (folder / name).is_file()]
            if not missing:
                return layout, folder
            if partial is None and len(missing) < len(layout.files):
                partial = f"{folder}: {entry.name} is incomplete; missing {', '.join(missing)}"
    if partial and refuse_partial:
        raise InputError(partial)
    return None


def _source(layout: Layout, folder: Path) -> str:
    place = folder / layout.files[0] if len(layout.files) == 1 else folder
    return f"{place} ({layout.note})" if layout.note else str(place)


def _read(entry: Entry, layout: Layout, folder: Path) -> Dataset:
    source = _source(layout, folder)
    return assemble(layout.read(folder), name=entry.name, source=source, recipe=entry.recipe)


def _download(entry: Entry, cache: Path, advised: Path) -> Dataset:
    """Try each source. Files enter the cache only after they have loaded as a data set."""
    sources = [(entry.url, entry.official, download.from_url)]
    if entry.wheel:
        sources.append((f"the {download.WHEEL} wheel", entry.wheel, download.from_wheel))
    folder, failures = cache / entry.name, []
    for origin, layout, fetch in sources:
        _log.warning("Downloading %s from %s", entry.name, origin)
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache, prefix=".download-") as scratch:
                fetch(entry, layout, Path(scratch))
                dataset = _read(entry, layout, Path(scratch))
                folder.mkdir(exist_ok=True)
                for name in layout.files:
                    Path(scratch, name).replace(folder / name)
        except (download.DownloadError, InputError, OSError) as error:
            failures.append(f"{origin}: {error}")
            _log.warning("Could not get %s from %s", entry.name, failures[-1])
        else:
            source = f"{_source(layout, folder)}, downloaded from {origin}"
            return dataclasses.replace(dataset, source=source)
    raise InputError(
        f"{entry.name} is not on disk and could not be downloaded into {cache} "
        f"({'; '.join(failures)}). Get {', '.join(entry.official.files)} from {entry.url}/ "
        f"and put the files in {advised}"
    )
