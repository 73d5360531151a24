import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pty = pytest.importorskip("pty")
ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 120  # seconds; only a command that never stops takes this long

# Each program says when it is under way, and then never ends.
IN_AN_IMPORT = """
import sys, time
from dcgc_jax.cli import main

class Swallows:
    def find_spec(self, name, *_):
        while name in ("numpy", "jax", "typer"):
            try:
                print("under way", file=sys.stderr)
                time.sleep(1000)
            except BaseException:
                pass

assert not {"numpy", "jax", "typer"} & set(sys.modules)
sys.meta_path.insert(0, Swallows())
main()
"""
IN_XLA = """
import sys, jax
from dcgc_jax.cli.app import run_script
from dcgc_jax.runs.progress import stage
from dcgc_jax.storage.files import atomic_write, replace_together, saving_at_end, write_text

def command(out: str):
    for_ever = jax.jit(lambda x: jax.lax.while_loop(lambda x: x < 2, jax.numpy.sin, x))
    for_ever(3.0)
    with replace_together(out, ["file"]) as new, atomic_write(new / "file") as stream:
        stream.write(b"new")
        with stage("spinning", 1, show=True), saving_at_end(lambda: write_text(out + "/saved", "")):
            print("under way", file=sys.stderr)
            for_ever(1.0).block_until_ready()

run_script(command)
"""


def interrupted(script, *args):
    """The status of a program that gets Ctrl-C once it is under way, and its terminal's text."""
    ours, theirs = pty.openpty()
    # A test runner in the background would hand down an ignored SIGINT.
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command, env = [sys.executable, "-c", start + script, *args], os.environ | {"TERM": "xterm"}
    process, shown = subprocess.Popen(command, cwd=ROOT, env=env, stderr=theirs), b""
    try:
        while b"under way" not in shown:
            assert select.select([ours], [], [], PATIENCE)[0], shown
            shown += os.read(ours, 2**16)
        process.send_signal(signal.SIGINT)
        status = process.wait(PATIENCE)
        while select.select([ours], [], [], 0.1)[0]:
            shown += os.read(ours, 2**16)
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    return status, shown.decode()


def test_ctrl_c_stops_an_import_that_would_swallow_it():
    status, shown = interrupted(IN_AN_IMPORT, "run")
    assert status == 130
    assert "interrupted" in shown
    assert "Traceback" not in shown


def test_ctrl_c_stops_xla_restores_the_cursor_saves_and_leaves_the_old_files(tmp_path):
    (tmp_path / "file").write_text("old")
    status, shown = interrupted(IN_XLA, tmp_path)
    assert status == 130
    assert "Traceback" not in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"file": "old", "saved": ""}
