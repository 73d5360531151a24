"""Numbers in text tables, with a decimal point or a decimal comma."""

import re
from array import array
from collections.abc import Sequence

import numpy as np

from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import File, check_size
from dcgc_jax.validation import limits

_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    try:
        float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return False
    return "_" not in cell


class NumberRows:
    """Collects rows of finite numbers. A file has one decimal mark and no thousands separators.

    A semicolon between cells suggests a decimal comma; any other separator, a decimal point. The
    other mark is accepted too, unless every use of it could be a thousands separator (1,234).
    """

    def __init__(self, path: File, delimiter: str, names: Sequence[str]) -> None:
        self._path, self._names = path, names
        self._unusual = "." if delimiter == ";" else ","
        self._values = array("d")
        self.lines = array("q")
        self._first_use: dict[str, tuple[int, str]] = {}
        self._settled = False

    def add(self, line: int, cells: list[str]) -> None:
        """Parse one row."""
        joined, given = "".join(cells), cells
        if not joined.isascii():
            cells = [cell.replace("−", "-") for cell in cells]
        for mark in ".,":
            if mark in joined and mark not in self._first_use:
                self._first_use[mark] = line, next(cell for cell in cells if mark in cell)
        if not self._settled and self._unusual in joined:
            marked = (cell for cell in cells if self._unusual in cell)
            self._settled = not all(map(_MAYBE_THOUSANDS.fullmatch, marked))
        if "," in joined:
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            if "_" in joined:
                raise ValueError
            self._values.extend(map(float, cells))
        except ValueError:
            column = next(i for i, cell in enumerate(given) if not is_number(cell))
            cell = given[column]
            cause = (
                f"expected a plain number such as -1234.5, got {cell[:40]!r}"
                if cell
                else "the value is missing"
            )
            raise self._error(line, column, cause) from None
        self.lines.append(line)
        check_size(self._path, "bytes of numbers", 4 * len(self._values), limits.MAX_BYTES)

    def finish(self) -> np.ndarray:
        """Check the rows as a whole and return them, [rows, columns] in float64."""
        if len(self._first_use) == 2:
            (early, other), (line, cell) = sorted(self._first_use.values())
            raise InputError(
                f"{self._path}, line {line}: {cell!r} does not go with {other!r} on line {early}; "
                "use one decimal mark and no thousands separators"
            )
        if self._unusual in self._first_use and not self._settled:
            line, cell = self._first_use[self._unusual]
            raise InputError(
                f"{self._path}, line {line}: {cell!r} may be a decimal or have a thousands "
                "separator; save the file with commas between cells and decimal points"
            )
        values = np.frombuffer(self._values, np.float64).reshape(-1, len(self._names))
        if (place := first_non_finite(values)) is not None:
            cause = non_finite(values[place])
            raise self._error(self.lines[place[0]], place[1], cause)
        return values

    def _error(self, line: int, column: int, cause: str) -> InputError:
        return InputError(f"{self._path}, line {line}, column {self._names[column]!r}: {cause}")


def first_non_finite(values: np.ndarray) -> tuple[int, ...] | None:
    """The index of the first value that float32 cannot hold, if any."""
    if not values.size or max(-float(values.min()), float(values.max())) <= _FLOAT32_MAX:
        return None
    return tuple(np.argwhere(~(np.abs(values) <= np.float64(_FLOAT32_MAX)))[0].tolist())


def non_finite(value: float) -> str:
    """Why `value` is refused."""
    return f"expected a finite float32 number, got {'NaN' if np.isnan(value) else value}"
