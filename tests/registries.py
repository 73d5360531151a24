import sys
from contextlib import ExitStack, contextmanager
from unittest import mock

import dcgc_jax.benchmark  # noqa: F401


@contextmanager
def registrations_undone():
    """Forget the methods, models and tasks that are registered in the block."""
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("dcgc_jax.") and name.endswith(".registry"):
                for key, table in vars(module).items():
                    if isinstance(table, dict) and not key.startswith("__"):
                        stack.enter_context(mock.patch.dict(table))
        yield
