"""The error and warning that users see."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)
_NOTED: ContextVar[list[str]] = ContextVar("noted")


class InputError(ValueError):
    """Bad input. The message names the file or argument, the place and the cause.

    The command line prints it without a traceback and exits with status 2.
    """


class CalibrationWarning(UserWarning):
    """The input is usable, but the result may not mean what the caller expects."""


def warn(message: str) -> None:
    """Issue a `CalibrationWarning` at the first caller outside this package."""
    _NOTED.get([]).append(message)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CalibrationWarning, stacklevel=level)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Gives the list of this thread's messages to `warn`, which are issued all the same."""
    token = _NOTED.set(noted := _NOTED.get([]))
    try:
        yield noted
    finally:
        _NOTED.reset(token)
