import os
from pathlib import Path

import pytest

from dcgc_jax.parallel.executables import make_room

# The tests' arrays are tiny, so nearly all their time goes into compiling. This cuts it to a third.
# `XLA_FLAGS= pytest` tests fully optimised programs.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="module", autouse=True)
def room_to_compile():
    make_room()


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets (../shared/data) are absent")
    return SHARED_DATA
