"""Writing CSV in which text stays text in a spreadsheet, and undoing that on reading."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain

from dcgc_jax.storage.files import atomic_write

BLANKS = " \t\r\n\f\v\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
"""What is stripped from both ends of a cell."""

MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "–", "—"}
"""How a missing value is spelled, in lower case."""

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_FORCED_TEXT = re.compile(r'="([^"]*)"')
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]')


def write_table(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Iterable[object]]
) -> None:
    """Write a UTF-8 CSV file atomically, with commas and decimal points.

    Text that a spreadsheet would run as a formula, such as `=1+1`, gets a leading apostrophe,
    which the readers of this package remove. Other text, such as `007`, `-5` or `NA`, is
    unchanged. Numbers keep their full precision, and `None` is an empty cell.
    """
    with atomic_write(path) as stream:
        for row in chain([header], rows):
            stream.write((",".join(map(_format, row)) + "\n").encode())


def unescape(cell: str) -> str:
    """Undo the apostrophe of `write_table`, and the `="007"` that other exporters write."""
    if cell.startswith("'") and _is_formula(cell):
        return cell[1:]
    if cell.startswith('="') and (match := _FORCED_TEXT.fullmatch(cell)):
        return match[1]
    return cell


def _is_formula(text: str) -> bool:
    # Apostrophes are looked through, so that text which starts with one also reads back.
    bare = text.lstrip("'" + BLANKS)
    return bare.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(bare)


def _format(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = f"'{value}" if _is_formula(value) else value
    # Unlike `csv.writer`, also quote the separators that a spreadsheet may split on.
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
