"""The suite turns XLA's optimisations off, and users run with them on.

A test marked `optimised` runs both ways. XLA reads its flags once, so that takes another process.
"""

import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent


def test_marked_tests_pass_with_optimisations_on():
    files = sorted(set(TESTS.rglob("test_*.py")) - {Path(__file__).resolve()})
    marked = [file for file in files if "mark.optimised" in file.read_text(encoding="utf-8")]
    assert marked
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "optimised"]
    env = os.environ | {"XLA_FLAGS": "", "PYTEST_ADDOPTS": ""}
    done = subprocess.run(
        [*command, *marked], cwd=TESTS.parent, env=env, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
