"""WATS: graph wavelets of the log degree give each node a temperature (Li et al., 2025).

Checked against the paper's abstract and a published summary of its method, which gives order 3
and scale 2 as the defaults; not against its full text or its results.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from scipy.special import ive

from dcgc_jax.calibrators.base import Calibrator, factory
from dcgc_jax.calibrators.learnt import ScalerNet, fan_in_uniform, learnt_scaler
from dcgc_jax.calibrators.scene import Scene
from dcgc_jax.graph import Field, Graph, in_degree, whole
from dcgc_jax.models.layers import propagation

_MIN_SPREAD = 1e-3  # on a regular graph the features are constant up to rounding


class _Inputs(NamedTuple):
    own: jax.Array  # [R, K]
    wavelets: jax.Array  # [R, order + 1]


def heat_wavelet_terms(graph: Graph, order: int = 3, scale: float = 2.0) -> jax.Array:
    """[N, order + 1]: the terms c_k T_k(L − I) x of the Chebyshev series of exp(−scale · L) x.

    L = I − D^(−1/2) A D^(−1/2) and x = log(1 + degree).
    """
    spread = propagation(graph, graph.edges, whole(graph).outer, self_loops=False)
    signal = jnp.log1p(in_degree(graph, graph.edges))[:, None]
    terms = [signal, -spread(signal)]
    for _ in range(order - 1):
        terms.append(-2 * spread(terms[-1]) - terms[-2])
    k = np.arange(order + 1)
    coefficients = np.where(k == 0, 1, 2) * (-1) ** k * ive(k, scale)
    return jnp.concatenate(terms, axis=1) * coefficients.astype(np.float32)


class WATS(ScalerNet):
    """h_v · softplus(MLP(H_v)), where H_v holds v's wavelet terms, divided by their L1 norm.

    Two departures. The paper divides by the softplus; that reaches the same temperatures, but its
    confidence grows exponentially on nodes unlike the fitting ones, which gave a higher test NLL.
    And each column of H is standardised, so that weight decay treats all orders alike.
    """

    hidden: int = 16

    @staticmethod
    def inputs(scene: Scene, logits: jax.Array, field: Field) -> _Inputs:
        terms = heat_wavelet_terms(scene.problem.graph)
        norm = jnp.abs(terms).sum(1, keepdims=True)
        shares = terms / jnp.where(norm > 0, norm, 1)
        middle, spread = scene.frozen("wavelets", lambda: (shares.mean(0), shares.std(0)))
        wavelets = (shares - middle) / (spread + _MIN_SPREAD)
        return _Inputs(field.take(logits), field.take(wavelets))

    @nn.compact
    def __call__(self, inputs: _Inputs, seed: jax.Array | None) -> jax.Array:
        x = nn.relu(nn.Dense(self.hidden, kernel_init=fan_in_uniform)(inputs.wavelets))
        return inputs.own * nn.softplus(nn.Dense(1, kernel_init=self.last_layer_init())(x))


@factory("wats")
def wats_scaling(*, hidden: int = 16) -> Calibrator:
    return learnt_scaler(WATS(hidden=hidden), "edges")
