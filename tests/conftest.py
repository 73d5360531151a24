import os
from pathlib import Path

import jax
import pytest

from dcgc_jax.parallel.programs import maps_are_short

# The tests' arrays are tiny, so nearly all their time goes into compiling. This cuts it to a third.
# `XLA_FLAGS= pytest` tests fully optimised programs; tests marked `optimised` always run both ways.
_OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11))
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + _OLD_EMITTERS)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="module", autouse=True)
def room_to_compile():
    if maps_are_short():
        jax.clear_caches()


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets (../shared/data) are absent")
    return SHARED_DATA
