"""The `dcgc` command."""

from collections.abc import Sequence

from dcgc_jax.cli.interrupt import exit_on_interrupt

__all__ = ["main"]


def main(args: Sequence[str] | None = None) -> None:
    """Run `dcgc` and exit: 0 on success, 2 for bad input, 130 for Ctrl-C, 1 for anything else.

    Without `args` the process is the command, and handles Ctrl-C from before the slow imports.
    """
    if args is None:
        exit_on_interrupt()
    from dcgc_jax.cli.app import run_command

    run_command(args)
