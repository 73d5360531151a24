"""Ctrl-C in a process that is the command.

Python raises `KeyboardInterrupt` only between the main thread's bytecodes. That is late during a
compilation or an XLA call, some imports swallow it, and unwinding past XLA's running threads can
crash. So a thread of its own waits for the signal, saves, tidies up and ends the process.
"""

import os
import signal
import socket
import threading

from dcgc_jax.storage.files import end_writing

STATUS = 130
MESSAGE = "interrupted; a run or benchmark with --out goes on from what was saved"
_CLEAR_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


def exit_on_interrupt() -> None:
    """From now on SIGINT ends the process, unless it is ignored, as in a background job."""
    default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if default and threading.current_thread() is threading.main_thread():
        signals, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        signal.set_wakeup_fd(wakeup.detach())
        signal.signal(signal.SIGINT, lambda *_: None)
        threading.Thread(target=_watch, args=(signals,), daemon=True).start()


def _watch(signals: socket.socket) -> None:
    while signal.SIGINT not in signals.recv(64):
        pass
    try:
        end_writing()
        # The other threads run on for a moment, and must not print or hide the cursor again.
        stderr = os.dup(2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        os.write(stderr, f"{_CLEAR_LINE_AND_SHOW_CURSOR * os.isatty(stderr)}{MESSAGE}\n".encode())
    finally:
        os._exit(STATUS)
