"""From a name or a path to a checked task."""

import difflib
import logging
import os
import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from dcgc_jax.benchmark.task import Task
from dcgc_jax.benchmark.tasks import cora, correlated, images, ogb, places, sbm, tsp, tu, zinc
from dcgc_jax.benchmark.tasks.check import check_scale, check_task
from dcgc_jax.benchmark.tasks.places import DataDir
from dcgc_jax.benchmark.tasks.splits import shrink
from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import reading

_log = logging.getLogger("dcgc_jax")
_NAME = re.compile(r"\w[\w-]*")
_SUPPORTED = "TU, OGB, ZINC, superpixel or TSP files in a folder or a .zip, or a TSP text file"

# These take the scale, since they can save work by it. The other tasks are shrunk once loaded.
_BUILT_IN: dict[str, Callable[[float, DataDir], Task]] = {
    "pattern": lambda scale, _: sbm.pattern(scale),
    "cluster": lambda scale, _: sbm.cluster(scale),
    "tsp": tsp.tsp,
    "correlated": lambda scale, _: correlated.correlated(scale),
    "mnist": partial(images.images, "mnist"),
    "cifar10": partial(images.images, "cifar10"),
}
_WHOLE: dict[str, Callable[[DataDir], Task]] = {"zinc": zinc.zinc, "cora": cora.cora}
_LISTED = (*_WHOLE, "enzymes", "dd", "proteins", "mutag", "molbace", "molesol")
_registered: dict[str, Callable[[], Task]] = {}


def task_names() -> tuple[str, ...]:
    """The built-in tasks, then the registered ones. Other TU and OGB sets load by name too."""
    return (*_BUILT_IN, *_LISTED, *_registered)


def register_task(name: str, function: Callable[[], Task]) -> None:
    """Add a task, or replace one that was added before.

    Args:
        name: Letters, digits, `_` and `-`. It matches in any case.
        function: Takes no argument and returns the whole task. `load_task` checks and shrinks it.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f"name: expected letters, digits, _ and -, got {name!r}")
    if name.lower() in (*_BUILT_IN, *_LISTED):
        raise InputError(f"name: {name} is a built-in task; choose another name")
    if not callable(function):
        raise InputError(f"function: expected one that returns a Task, got a {_kind(function)}")
    _registered[name.lower()] = function


def load_task(
    name_or_path: str | os.PathLike[str] | Task, *, scale: float = 1.0, data_dir: DataDir = None
) -> Task:
    """Load or generate a task, and check it.

    Args:
        name_or_path: One of `task_names()` in any case, the name of another TU or OGB set, the path
            of a file or folder, or a task of your own. `tu:NAME` downloads any TU set. Write
            `./tsp` for a folder that has a task's name.
        scale: The share of the graphs to keep, above 0 and at most 1.
        data_dir: Where to look for a name, before `$DCGC_DATA` and the user's cache.

    Raises:
        InputError: If the name is unknown, or the data is missing, damaged or inconsistent.
    """
    check_scale(scale)
    task = _load(name_or_path, float(scale), data_dir)
    _log.info("Loaded %s from %s", task.name, task.source)
    return task


def _load(given: object, scale: float, data_dir: DataDir) -> Task:
    if isinstance(given, Task):
        return shrink(check_task(given), scale)
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"task: expected a name or a path, got a {_kind(given)}")
    if isinstance(given, str):
        name = given.lower()
        if name in _BUILT_IN:
            return check_task(_BUILT_IN[name](scale, data_dir))
        is_name = name in task_names() or name.startswith("tu:")
        if is_name or not (os.path.exists(given) or re.search(r"[./\\~]", given)):
            return shrink(check_task(_by_name(given, data_dir)), scale)
    return _by_path(Path(os.path.expanduser(given)), scale)


def _by_name(given: str, data_dir: DataDir) -> Task:
    name = given.lower()
    if name in _registered:
        task = _registered[name]()
        if not isinstance(task, Task):
            raise InputError(f"task {name}: its function returned a {_kind(task)}, not a Task")
        return replace(task, name=name, source=task.source or "registered by the user")
    if name in _WHOLE:
        return _WHOLE[name](data_dir)
    roots, bare = places.roots(data_dir), name.removeprefix("tu:")
    if _NAME.fullmatch(bare):
        official = tu.OFFICIAL.get(name) if bare == name else given[len("tu:") :]
        if found := tu.find_tu([official or bare, bare], roots):
            return replace(found, name=bare)
        if official:
            return replace(tu.download_tu(official, roots), name=bare)
        short = ogb.short_name(name)
        if found := ogb.find_ogb(short, roots):
            return found
        if short != name or name in _LISTED:
            raise InputError(
                f"ogbg-{short} is not in {' or '.join(map(str, roots))}. Get it from "
                f"https://ogb.stanford.edu and put raw/ and split/ in {roots[0]}/ogb/ogbg_{short}"
            )
    close = difflib.get_close_matches(name, [*task_names(), *tu.OFFICIAL], n=1)
    raise InputError(
        f"unknown task {given!r}{f' (did you mean {close[0]}?)' if close else ''}; give a path, "
        f"tu:NAME to download a TU set, or one of {', '.join(task_names())}"
    )


def _by_path(path: Path, scale: float) -> Task:
    with reading(path):
        path.stat()
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: expected a regular file or a folder, not a pipe or a device")
    if path.is_file() and path.suffix.lower() != ".zip" and not zipfile.is_zipfile(path):
        if path.suffix in (".pkl", ".pickle", ".index") or path.name.endswith(tu.ENDINGS):
            raise InputError(f"{path}: is one file of a data set; give the path of its folder")
        return check_task(tsp.read_tsp_file(path, scale))
    with places.listing(path) as files:
        for read in (tu.read_tu, ogb.read_ogb, zinc.read_zinc):
            if task := read(path, files):
                return shrink(check_task(task), scale)
        if task := images.read_images(path, files, scale) or tsp.read_tsp(path, files, scale):
            return check_task(task)
    raise InputError(f"{path}: found no task; expected {_SUPPORTED}")


def _kind(value: object) -> str:
    return type(value).__name__
