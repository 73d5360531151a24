"""Reading JSON that may be damaged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from dcgc_jax.errors import InputError

MAX_VALUE = 1e30  # sums and squares of such values stay finite
Check: TypeAlias = Callable[["Field"], Any]


@dataclass(frozen=True)
class Field:
    """A JSON value that knows its place, so that an error can name it. An absent one is false."""

    value: Any
    source: object
    place: str = ""

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Field":
        place = f"{self.place}.{key}" if self.place else key
        return Field(self.typed(dict, "an object", {}).get(key), self.source, place)

    def refuse(self, expected: str) -> InputError:
        where = f"{self.source}: {self.place}" if self.place else self.source
        return InputError(f"{where}: expected {expected}, got {self.value!r:.60}")

    def typed(self, kind: type, expected: str, default: Any = None) -> Any:
        """The value, which may be absent only if there is a `default`."""
        if not isinstance(value := self.value if self else default, kind):
            raise self.refuse(expected)
        return value

    def items(self) -> list[tuple[str, "Field"]]:
        return [(key, self[key]) for key in self.typed(dict, "an object", {})]

    def elements(self, *, required: bool = False) -> list["Field"]:
        if not (values := self.typed(list, "a list", [])) and required:
            raise self.refuse("a non-empty list")
        return [Field(v, self.source, f"{self.place}[{i}]") for i, v in enumerate(values)]

    def check_records(self, checks: Mapping[str, Check], *, required: bool = False) -> None:
        """Refuse a list unless each of its objects passes the check for every key."""
        for record in self.elements(required=required):
            for key, check in checks.items():
                check(record[key])

    def text(self, default: str | None = None) -> str:
        return self.typed(str, "text", default)

    def number(self, most: float = MAX_VALUE) -> float:
        value: Any = self.value
        if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= self.value <= most):
            raise self.refuse(f"a number from 0 to {most:g}")
        return float(value)

    def whole(self) -> int:
        self.number()
        return self.typed(Integral, "a whole number")

    def array(self, *shape: int | None, most: float = MAX_VALUE) -> np.ndarray:
        """Numbers of this shape; the first length may be left open, as `None`."""
        parts, rest = self.elements(required=True), shape[1:]
        if shape[0] not in (None, len(parts)):
            raise self.refuse(f"a list of {shape[0]} entries")
        return np.array([p.array(*rest, most=most) if rest else p.number(most) for p in parts])


def optional(check: Check) -> Check:
    return lambda field: check(field) if field else None
