from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest

from dcgc_jax.calibrators import get_calibrator, method_names
from dcgc_jax.calibrators.registry import parse_method
from tests import tiny_sweep as tiny
from tests.compiling import compilations
from tests.dense import assert_close

# Every method alone and after DCGC, and every other prefix once.
METHODS = [
    name
    for name in method_names()
    if not parse_method(name)[0] or name.startswith("dcgc+") or name.endswith("+ts")
]


@cache
def fitter(protocol, changed=None):
    """With every label of the `changed` part of the split moved to the next class."""
    data = tiny.data()
    if changed:
        data = replace(data, labels=(data.labels + getattr(tiny.splits(), changed)[0]) % 3)
    return tiny.stages_of(data, protocol)[1]


def logits(method, *where):
    return np.array([fit.logits for fit in fitter(*where).fit(method).values])


@pytest.mark.parametrize(
    ("protocol", "method"), [*(("fair", name) for name in METHODS), ("paper", "dcgc+ts")]
)
def test_test_labels_change_no_prediction(protocol, method):
    before = logits(method, protocol)
    assert np.isfinite(before).all()
    np.testing.assert_array_equal(logits(method, protocol, "test"), before)


def test_validation_labels_do():
    assert not np.allclose(logits("ts", "fair", "val"), logits("ts", "fair"))


@pytest.mark.parametrize(("protocol", "method"), [("fair", "dcgc+vs"), ("paper", "dcgc+ts")])
def test_staged_fit_equals_the_composed_calibrator(protocol, method):
    calibrator, backbones = get_calibrator(method), tiny.stages_of(tiny.data())[0]

    @jax.jit
    def composed(key, problem):
        state = calibrator.fit(key, problem)
        return calibrator.apply(state, problem), calibrator.edge_weights(state, problem)

    problem, fits = fitter(protocol).problems(()).values[0], fitter(protocol).fit(method)
    for run in range(2):
        fit = fits.at(0, run)
        expected = composed(backbones.calibration_key(0, run), problem)
        assert_close([fit.logits, fit.edge_weights], expected, 1e-3)


def test_only_random_fits_are_repeated():
    assert fitter("fair").fit("ts").runs == 1
    first, second = logits("dcgc+ts", "paper")
    assert not np.allclose(first, second)


def test_a_warm_start_reuses_the_program_of_the_cold_one():
    own = fitter("paper")
    own.fit("dcgc+ts"), own.fit("vs")
    with compilations() as seen:
        own.fit("dcgc+vs")
    assert not seen
