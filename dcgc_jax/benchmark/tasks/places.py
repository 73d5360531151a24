"""Where a task's files are: in the data folders, the user's cache, a folder or an archive."""

import logging
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dcgc_jax.benchmark.task import Task
from dcgc_jax.data.locate import cache_dir, data_dirs, find
from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import File, open_zip, reading

DataDir = str | os.PathLike[str] | None
Reader = Callable[[Path, dict[str, File]], Task | None]
"""Takes a folder or archive and its `listing`; gives None if those are not its kind of files."""

_log = logging.getLogger("dcgc_jax")
_MAX_DEPTH = 3


def roots(data_dir: DataDir) -> list[Path]:
    """`data_dir`, `$DCGC_DATA` and the cache, in the order in which they are searched."""
    given = list(data_dirs(data_dir))
    for root in given:
        if not root.exists():
            _log.warning("The data directory %s does not exist", root)
    return [*given, cache_dir()]


def read_first(
    folders: Sequence[Path], places: Sequence[str], read: Reader, name: str | None = None
) -> Task | None:
    """The task at the first of the `places` that holds one, under `name` if that is given."""
    for path in find(folders, places):
        with listing(path) as files:
            if task := read(path, files):
                return replace(task, name=name or task.name)
    return None


def absent(name: str, advice: str, folders: Sequence[Path]) -> InputError:
    """The error for a published set that the user has to fetch."""
    return InputError(
        f"{name} is not in {' or '.join(map(str, folders))}. {advice}, and put the files in "
        f"{folders[0] / name}"
    )


def title(path: File) -> str:
    """A task's name from that of its file or folder."""
    place = Path(os.path.abspath(str(path)))
    name = (place.parent if place.name == "raw" else place).name.lower()
    return re.sub(r"(?<=.)(\.(zip|txt|gz))+$", "", name) or "task"


@contextmanager
def listing(path: Path) -> Iterator[dict[str, File]]:
    """The files of a zip archive, or those near the top of a folder, by their relative names."""
    if os.path.isdir(path):
        with reading(path):
            files = dict(_walk(path, "", _MAX_DEPTH))
        yield files
        return
    with open_zip(path) as archive:
        archive.filename = str(path)
        root = zipfile.Path(archive)
        # The official TU archives have names with a doubled slash, which `root / name` would lose.
        yield {
            re.sub(r"[/\\]+", "/", name): zipfile.Path(root.root, name)
            for name in archive.namelist()
            if not name.endswith("/") and not re.search(r"(^|/)(\.[^/]|__MACOSX)", name)
        }


def _walk(folder: Path, prefix: str, depth: int) -> Iterator[tuple[str, File]]:
    """Go down only where data sets keep files, so that a wrong path costs no long search."""
    entries = sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    inner = [entry for entry in entries if entry.is_dir()]
    yield from ((prefix + entry.name, entry) for entry in entries if not entry.is_dir())
    for entry in inner if depth else ():
        if len(inner) == 1 or entry.name in ("raw", "split", folder.name) or folder.name == "split":
            yield from _walk(entry, f"{prefix}{entry.name}/", depth - 1)


def only_prefix(path: Path, files: dict[str, File], endings: Sequence[str]) -> str | None:
    """What the names that have one of the `endings` share; an error if they are of several sets."""
    found = {name.removesuffix(end) for name in files for end in endings if name.endswith(end)}
    if len(found) > 1:
        names = ", ".join(f"{prefix}*" for prefix in sorted(found)[:10])
        raise InputError(f"{path}: holds several data sets ({names}); give the path of one")
    return found.pop() if found else None


def require(path: Path, files: dict[str, File], names: Sequence[str]) -> list[File]:
    """The files of these names, all of which must be there."""
    if missing := [name for name in names if name not in files]:
        raise InputError(f"{path}: the data set is incomplete; missing {', '.join(missing)}")
    return [files[name] for name in names]
