"""The error and warning that users see."""

import sys
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class InputError(ValueError):
    """Bad input. The message names the file or argument, the place and the cause.

    The command line prints it without a traceback and exits with status 2.
    """


class CalibrationWarning(UserWarning):
    """The input is usable, but the result may not mean what the caller expects."""


def warn(message: str) -> None:
    """Issue a `CalibrationWarning` at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CalibrationWarning, stacklevel=level)
