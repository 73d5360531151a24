"""Reading text files."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dcgc_jax.errors import InputError, warn
from dcgc_jax.storage.streams import File, open_binary


def read_utf8(path: File) -> bytes:
    """A text file, gzipped or not, as UTF-8 with line feeds. It may be Unicode or Windows-1252."""
    from charset_normalizer import from_bytes

    if isinstance(path, Path) and path.exists() and not path.is_file():
        raise InputError(f"{path}: expected a regular file, not a folder or a pipe")
    with open_binary(path) as stream:  # Enforces the size limit before anything is kept.
        size = sum(map(len, iter(lambda: stream.read(2**20), b"")))
    with open_binary(path) as stream:
        data = stream.read(size)
    # An empty sample turns the guesses about language off: the first valid encoding wins.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    match = from_bytes(data, 1, 0, cp_isolation=encodings, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path}: damaged, or not text, as a spreadsheet is; save it as UTF-8 CSV")
    if match.encoding == "cp1252":
        warn(f"{path} is not UTF-8; reading it as Windows-1252")
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True).encode()


@contextmanager
def open_lines(path: File) -> Iterator[Iterator[str]]:
    """The lines of a file that `read_utf8` reads."""
    yield io.TextIOWrapper(io.BytesIO(read_utf8(path)), "utf-8")
