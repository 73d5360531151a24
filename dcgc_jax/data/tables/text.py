"""Reading text files of unknown encoding."""

import codecs
import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import File, open_binary

MAX_LINE = 2**24
"""Most characters in one line."""

_CHUNK = 2**20
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
_OTHER_FORMATS = (
    ((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "a spreadsheet or a zip archive"),
    ((b"\x93NUMPY",), "a NumPy array without the .npy extension"),
    ((b"PAR1\x15",), "a Parquet file"),
)

_log = logging.getLogger("dcgc_jax")


@contextmanager
def open_lines(path: File) -> Iterator[Iterator[str]]:
    """Open a text file, gzipped or not, in UTF-8, UTF-16, UTF-32 or Windows-1252."""
    if isinstance(path, Path) and path.exists() and not path.is_file():
        raise InputError(f"{path}: expected a regular file, not a folder or a pipe")
    encoding = _encoding(path)
    with open_binary(path) as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
        try:
            yield _lines(path, text)
        except UnicodeError as error:
            raise InputError(f"{path}: not valid {encoding} text; save it as UTF-8") from error


def _lines(path: File, text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise InputError(f"{path}, line {number}: longer than {MAX_LINE:,} characters")
        if "\0" in line:
            raise InputError(f"{path}, line {number}: holds NUL bytes; damaged, or not text")
        yield line


def _encoding(path: File) -> str:
    """Find the encoding in one pass that keeps nothing, which also enforces the size limit."""
    with open_binary(path) as stream:
        chunk = stream.read(_CHUNK)
        for signatures, kind in _OTHER_FORMATS:
            if chunk.startswith(signatures):
                raise InputError(f"{path}: looks like {kind}; save the table as CSV")
        encoding = next((name for marks, name in _MARKS if chunk.startswith(marks)), None)
        even, odd = chunk[0:512:2].count(0), chunk[1:512:2].count(0)
        if encoding is None and abs(even - odd) > len(chunk[:512]) / 4:
            encoding = "utf-16-be" if even > odd else "utf-16-le"
        if encoding is None and b"\0" in chunk:
            raise InputError(f"{path}: holds NUL bytes; damaged, or not text")
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        size = valid = characters = 0
        while chunk:
            if encoding is None:
                text = decoder.decode(chunk)
                size += len(chunk)
                valid += len(text.encode())
                characters += len(text)
            chunk = stream.read(_CHUNK)
    if encoding is not None or valid == size:
        return encoding or "utf-8"
    if valid > characters:
        raise InputError(f"{path}: mixes UTF-8 with another encoding; save it as UTF-8")
    _log.warning("%s is not UTF-8; reading it as Windows-1252", path)
    return "cp1252"
