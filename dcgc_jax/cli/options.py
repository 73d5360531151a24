"""The options that `dcgc run` and `dcgc benchmark` share."""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from dcgc_jax.errors import InputError

DataDir = Annotated[str | None, Option(help="The first place to look for data.")]
Out = Annotated[str | None, Option(help="A folder for the results. A stopped run resumes from it.")]


def listed(option: str, text: str, parse: Callable[[str], Any], expected: str) -> list[Any]:
    """The comma-separated numbers that `option` was given."""
    try:
        return [parse(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option}: expected {expected}, got {text!r}") from None
