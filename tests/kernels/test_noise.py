import jax
import numpy as np
import pytest

from dcgc_jax.kernels.noise import derive, dropout, seed_of

ONES = np.ones((500, 16), np.float32)


@pytest.mark.parametrize("rate", [0.1, 0.7])
def test_masks_have_the_right_rate_and_are_uncorrelated(rate):
    @jax.jit
    def masks(seeds, epochs):
        def one(seed, epoch):
            return dropout(ONES, rate, derive(seed_of(jax.random.key(seed)), epoch))

        return jax.vmap(one)(seeds, epochs)

    out = np.asarray(masks(*np.divmod(np.arange(40), 8)))
    np.testing.assert_allclose(np.unique(out), [0, 1 / (1 - rate)], rtol=1e-6)
    dropped = (out == 0).reshape(40, -1)
    noise = 5 / np.sqrt(ONES.size)
    assert np.abs(dropped.mean(1) - rate).max() < noise / 2
    assert np.abs(np.corrcoef(dropped) - np.eye(40)).max() < noise
    for lag in (1, 2, 16):
        pair = dropped[:, lag:].ravel(), dropped[:, :-lag].ravel()
        assert abs(np.corrcoef(*pair)[0, 1]) < noise / np.sqrt(40)


def test_an_entry_keeps_its_fate_in_any_order():
    drop = jax.jit(lambda x, positions=None: dropout(x, 0.5, np.uint32(3), positions))
    positions = np.arange(ONES.size).reshape(ONES.shape)
    np.testing.assert_array_equal(drop(ONES.T, positions.T), np.asarray(drop(ONES)).T)


def test_no_seed_or_no_rate_means_no_dropout():
    assert dropout(ONES, 0.5, None) is ONES
    assert dropout(ONES, 0.0, np.uint32(1)) is ONES
