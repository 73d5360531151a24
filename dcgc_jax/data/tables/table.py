"""Delimited text as people save it: finding the separator, the header and the rows."""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import NoReturn

from dcgc_jax.data.tables.cells import BLANKS, unescape
from dcgc_jax.data.tables.text import open_lines
from dcgc_jax.errors import InputError
from dcgc_jax.storage.streams import File

NODE_COLUMN = ("node", "nodeid", "id")

_HEAD = 100  # The header is sought in this many lines.
_DELIMITERS = ",;\t| "
_INDEX_COLUMNS = ("unnamed0", "index")  # Row numbers, as pandas names them.

_log = logging.getLogger("dcgc_jax")

Columns = dict[str, int]
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table.

    Attributes:
        usage: The header, as messages show it.
        required: For each column, its accepted names in the form that `plain` gives.
        optional: The same for columns that may be absent.
        is_data: Whether some cells, given the columns' positions, are a row of data.
        positional: Whether a file may omit the header and keep the columns in this order.
    """

    usage: str
    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]]
    is_data: Callable[[list[str], Columns], bool]
    positional: bool


@dataclass(frozen=True)
class Table:
    """An open table. `rows` gives line numbers and stripped cells, as many as the header has."""

    path: File
    delimiter: str
    header: list[str]
    header_line: int
    columns: Columns
    rows: Iterator[Row]

    def fail(self, line: int, cause: str) -> NoReturn:
        """Raise an error that names the file and the line."""
        raise InputError(f"{self.path}, line {line}: {cause}")

    def other_columns(self) -> list[int]:
        """Positions of the columns outside the schema, less a leading column of row numbers."""
        taken = set(self.columns.values())
        if self.header[0] == "" or plain(self.header[0]) in _INDEX_COLUMNS:
            taken.add(0)
        return [i for i in range(len(self.header)) if i not in taken]

    def checked_rows(self, optional: str, fits: Callable[[str], bool]) -> Iterator[Row]:
        """The rows. Refuses a column that may be the `optional` one under an unknown name."""
        others = self.other_columns()
        head = list(islice(self.rows, _HEAD))
        for i in others:
            values = [cells[i] for _, cells in head if cells[i]]
            if optional not in self.columns and values and all(map(fits, values)):
                self.fail(
                    self.header_line,
                    f"column {i + 1} ({self.header[i]!r}) may hold the {optional}; "
                    f"name it '{optional}' or remove it",
                )
            if values:
                _log.warning("%s: ignoring column %d (%r)", self.path, i + 1, self.header[i])
        return chain(head, self.rows)


def plain(name: str) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


@contextmanager
def open_table(path: File, schema: Schema) -> Iterator[Table]:
    """Open a table. Its separator is the one under which the header reads as `schema` says."""
    with open_lines(path) as lines:
        filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip(BLANKS))
        first, line = next(filled, (0, ""))
        if not line:
            raise InputError(f"{path}: the file is empty; expected the header {schema.usage}")
        sample = [line, *islice(lines, _HEAD)]
        delimiter, header_line, header, columns = _layout(path, sample, first, schema)
        body = chain(sample[max(header_line + 1 - first, 0) :], lines)
        rows = _rows(path, body, delimiter, max(header_line + 1, first), header)
        yield Table(path, delimiter, header, header_line, columns, rows)


def _clean(cells: list[str]) -> list[str]:
    cells = [cell.strip(BLANKS) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    joined = "".join(cells)
    return [unescape(cell) for cell in cells] if "'" in joined or "=" in joined else cells


def _sample_rows(sample: list[str], delimiter: str, first: int) -> list[tuple[int, list[str]]]:
    """The sample's rows, each with the line on which it ends."""
    reader = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            if cells := _clean(cells):
                rows.append((first + reader.line_num - 1, cells))
    except csv.Error:
        pass  # The wrong separator, or a fault that reading the rows will report.
    return rows


def _match(cells: list[str], schema: Schema, unnamed_node: bool = False) -> Columns | None:
    names = [plain(cell) for cell in cells]
    columns = {}
    for column, accepted in {**schema.required, **schema.optional}.items():
        if found := next((name for name in accepted if name in names), None):
            columns[column] = names.index(found)
    if unnamed_node and "node" in schema.required and cells[0] == "":
        columns.setdefault("node", 0)
    complete = all(column in columns for column in schema.required)
    return columns if complete and len(cells) > 1 else None


def _layout(
    path: File, sample: list[str], first: int, schema: Schema
) -> tuple[str, int, list[str], Columns]:
    """The separator, the header's last line (0 if there is none), the header and its columns."""
    parsed = {delimiter: _sample_rows(sample, delimiter, first) for delimiter in _DELIMITERS}
    found = []
    for delimiter, rows in parsed.items():
        for i, (_, cells) in enumerate(rows):
            # pandas leaves its index unnamed. Without a name to go by, only the top row counts.
            columns = _match(cells, schema, unnamed_node=i == 0 and delimiter != " ")
            if columns is not None:
                # A title may use a column's name too, but only the header has data below it.
                below = [row for _, row in rows[i + 1 :]] or [[]]
                fits = max(map(len, below)) <= len(cells) and schema.is_data(below[0], columns)
                found.append((not fits, delimiter == " ", rows[i][0], delimiter, i, columns))
    if found:
        *_, line, delimiter, i, columns = min(found, key=lambda item: item[:3])
        header = parsed[delimiter][i][1]
        for above, cells in parsed[delimiter][:i]:
            wide = schema.positional or len(cells) >= len(header)  # Not a note, as in "seed,3".
            if wide and schema.is_data(cells, columns) and _match(cells, schema) is None:
                raise InputError(
                    f"{path}, line {above}: a row of data is above the header (line {line}); "
                    "move the header to the top"
                )
        if schema.positional:
            names = [plain(cell) for cell in header]
            for position in columns.values():
                if names.count(names[position]) > 1 and names[position]:
                    raise InputError(f"{path}, line {line}: two columns named {header[position]!r}")
        return delimiter, line, header, columns
    if schema.positional and (layout := _headerless(parsed, schema)):
        names, line = layout[2], layout[1] + 1
        _log.warning("%s has no header; reading line %d on as %s", path, line, ",".join(names))
        return layout
    raise InputError(
        f"{path}, line {first}: expected the header {schema.usage}, "
        f"got {sample[0].strip(BLANKS)[:80]!r}"
    )


def _headerless(
    parsed: dict[str, list[Row]], schema: Schema
) -> tuple[str, int, list[str], Columns] | None:
    names = [*schema.required, *schema.optional]
    for delimiter, rows in parsed.items():
        for line, cells in rows:
            header = names[: max(len(cells), len(schema.required))]
            columns = {name: i for i, name in enumerate(header)}
            if schema.is_data(cells, columns):
                return delimiter, line - 1, header, columns
            if not cells[0].startswith("#"):
                break
    return None


def _rows(
    path: File, lines: Iterable[str], delimiter: str, first: int, header: list[str]
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    width, line = len(header), first
    try:
        for raw in reader:
            cells = _clean(raw)
            if len(cells) > width:
                hint = "; quote values that contain a comma" if delimiter == "," else ""
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells for {width} columns{hint}"
                )
            comment = len(raw) == 1 and raw[0].startswith("#")
            if cells and cells != header and not comment:
                yield line, cells + [""] * (width - len(cells))
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: cannot parse the row ({error}); look for a stray quotation mark"
        ) from error
