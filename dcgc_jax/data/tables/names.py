"""Matching the node ids and class names of one file with those of another."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from dcgc_jax.data.tables.cells import BLANKS
from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import check_range

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def key(name: str) -> str:
    """The form in which names are compared: exact, but for how accents are encoded."""
    return unicodedata.normalize("NFC", name.strip(BLANKS))


def is_integer(name: str) -> bool:
    """Whether a name is an integer in its usual spelling; `007` is not."""
    return _INTEGER.fullmatch(name) is not None


class Names:
    """The known nodes or classes, in order. `kind` is the word that messages use for one."""

    def __init__(self, names: Sequence[str], kind: str) -> None:
        self.names, self._kind = [key(str(name)) for name in names], kind
        self._positions = {name: i for i, name in enumerate(self.names)}
        if len(self._positions) < len(self.names):
            twice = next(name for i, name in enumerate(self.names) if self._positions[name] != i)
            raise InputError(f"{kind} {twice!r} is listed twice")

    def __contains__(self, name: str) -> bool:
        return name in self._positions or key(name) in self._positions

    def position(self, name: str, path: object, line: int, unit: str = "line") -> int:
        """The position of a name that was read from `path`."""
        position = self._positions.get(name)
        if position is None and (position := self._positions.get(key(name))) is None:
            raise InputError(f"{path}, {unit} {line}: {self._unknown(name)}")
        return position

    def positions(self, numbers: np.ndarray, path: object) -> np.ndarray:
        """Positions for an array's integers: by name if all names are integers, else as given."""
        if not all(map(is_integer, self.names)) or not self.names:
            check_range(path, self._kind, numbers, len(self.names))
            return numbers.astype(np.int32)
        known = np.array(self.names, np.int64)
        order = np.argsort(known)
        found = order[np.searchsorted(known[order], numbers).clip(max=len(known) - 1)]
        if (unknown := known[found] != numbers).any():
            place = tuple(np.argwhere(unknown)[0])
            raise InputError(f"{path}, entry {place[0]}: {self._unknown(str(numbers[place]))}")
        return found.astype(np.int32)

    def _unknown(self, name: str) -> str:
        if not name:
            return f"the {self._kind} is missing"
        loose = _loose(name)
        similar = next((known for known in self.names if _loose(known) == loose), None)
        if similar is not None:
            return f"unknown {self._kind} {name!r}; names match exactly, so it is not {similar!r}"
        shown = ", ".join(map(repr, self.names[:8])) + (", …" if len(self.names) > 8 else "")
        return f"unknown {self._kind} {name[:80]!r}; the known ones are {shown}"


def _loose(name: str) -> str:
    """A name after the changes that a spreadsheet or a typist makes."""
    return name.casefold().removesuffix(".0").lstrip("0")
