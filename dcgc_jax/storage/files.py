"""Writing a file, or a set of files, whole or not at all."""

import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dcgc_jax.errors import InputError

_unfinished: set[Path] = set()
_savers: list[Callable[[], None]] = []
_lock = threading.RLock()  # held while something unfinished is created or put in place


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once the block has ended without error."""
    path = Path(path)
    with _writing(path), scratch_folder(path.parent) as scratch:
        with (scratch / "file").open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with _lock:
            (scratch / "file").replace(path)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as stream:
        stream.write(text.encode())


@contextmanager
def replace_together(folder: str | os.PathLike[str], names: Iterable[str]) -> Iterator[Path]:
    """Yield an empty folder, whose files replace those in `folder` if the block ends without error.

    `names` are all the relative paths that the job may write, in the order in which they are put
    in place. One that the block did not write is removed from `folder`. Other files stay.
    """
    folder = Path(folder)
    with _writing(folder), scratch_folder(folder) as scratch:
        new, names = scratch / "new", list(names)
        new.mkdir()
        try:
            yield new
        except InputError as error:
            raise InputError(str(error).replace(str(new), str(folder))) from error
        if taken := [folder / name for name in names if (folder / name).is_dir()]:
            raise InputError(f"{taken[0]}: cannot write: it is a folder")
        # Every old file leaves before a new one arrives, so not even a crash can mix them.
        moves = [(folder / name, scratch / "old" / name) for name in reversed(names)]
        _move_all(moves + [(new / name, folder / name) for name in names])


@contextmanager
def saving_at_end(save: Callable[[], None]) -> Iterator[None]:
    """Call `save` when the block ends, or from another thread if `end_writing` comes first."""
    _savers.append(save)
    try:
        yield
    finally:
        try:
            save()
        finally:
            _savers.remove(save)


def end_writing() -> None:
    """For a process's end: save work in progress, remove what is half written, allow no more."""
    _lock.acquire()
    for save in _savers.copy():
        with suppress(InputError):
            save()
    for scratch in _unfinished:
        shutil.rmtree(scratch, ignore_errors=True)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Move each source that exists. A failure moves them all back."""
    done = []
    with _lock:
        try:
            for source, target in moves:
                if os.path.lexists(source):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    done.append((source, target))
                    shutil.move(source, target)
        except BaseException:
            for source, target in reversed(done):
                with suppress(OSError):
                    shutil.move(target, source)
            raise


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, which goes when the block ends or at `end_writing`."""
    scratch = parent / f".{os.urandom(8).hex()}.part"
    try:
        with _lock:
            _unfinished.add(scratch)
            scratch.mkdir(parents=True)
        yield scratch
    finally:
        with _lock:
            shutil.rmtree(scratch, ignore_errors=True)
            _unfinished.discard(scratch)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from error
