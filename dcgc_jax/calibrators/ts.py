"""Temperature scaling: h / T (Guo et al., 2017). The state is T."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from dcgc_jax.calibrators.base import Calibrator, Problem, starting_from
from dcgc_jax.calibrators.learnt import ScalerNet, ScalerState, learnt_scaler
from dcgc_jax.calibrators.temperature import MAX_TEMPERATURE, exact_temperature


class Multiplier(ScalerNet):
    """1/T as a parameter, for the protocol that fits it by Adam."""

    @nn.compact
    def __call__(self, logits: jax.Array, seed: jax.Array | None) -> jax.Array:
        return logits * self.param("multiplier", nn.initializers.ones, ())


_BY_ADAM = learnt_scaler(Multiplier)


@starting_from(lambda key, problem: jnp.ones((), jnp.float32))
def _fit(key: jax.Array, problem: Problem, start: jax.Array | float = 1.0) -> jax.Array:
    val = problem.val
    if problem.protocol.exact_temperature:
        return exact_temperature(val.take(problem.logits), val.take(problem.labels), val.mask)
    assert _BY_ADAM.refit
    state = ScalerState({"multiplier": 1 / jnp.float32(start)}, jnp.float32(0))
    multiplier = _BY_ADAM.refit(key, problem, state).params["multiplier"]
    return 1 / jnp.maximum(multiplier, 1 / MAX_TEMPERATURE)


TS = Calibrator(_fit, lambda t, problem: problem.logits / t, random=False, refit=_fit)
UNCALIBRATED = Calibrator(lambda key, problem: (), lambda _, problem: problem.logits, random=False)
