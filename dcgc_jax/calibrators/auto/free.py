"""The mix that reads no label and no feature, and the rows that it serves.

It is the plain scaler, moved a little towards M h and M² h, where M averages over a node and its
neighbours. It has no bias of its own: class shares do not carry over to another graph.
"""

from typing import NamedTuple

import numpy as np

from dcgc_jax.calibrators.auto.sample import draw_sample
from dcgc_jax.calibrators.base import Trust, stored_as
from dcgc_jax.calibrators.neighbours import per_row
from dcgc_jax.calibrators.newton import Linear, newton
from dcgc_jax.calibrators.platt import Affine
from dcgc_jax.calibrators.scene import Scene, shared, unit_logits
from dcgc_jax.calibrators.temperature import claims_certainty
from dcgc_jax.problem.numerics import Array
from dcgc_jax.problem.typed import Typed

LABEL_HOPS = 2  # a label is near a node within this many
_PRECISION = 10.0


@stored_as("label-free mix")
class FreeMix(NamedTuple):
    plain: Affine  # the plain scaler, or the logits as they are if that claims certainty
    weights: Array  # of h, M h − h and M² h − M h, beside `plain`


def _has_graph(scene: Scene) -> bool:
    return "nodes" in scene.problem.rows.offers


@shared
def _columns(scene: Scene) -> Array:
    neighbours, h = scene.neighbours, scene.target.scores(unit_logits(scene))

    def average(x: Array) -> Array:
        own = per_row(neighbours.lacks_loop, x)
        total = per_row(neighbours.degree, x) + own
        return (neighbours.sum(x) + own * x) / scene.xp.maximum(total, 1e-12)

    once = average(h)
    return scene.xp.stack([h, once - h, average(once) - once])


@shared
def near_labels(scene: Scene) -> Array:
    """[N]: whether a label reaches the node."""
    known, rows = scene.target.known(scene.problem.labels), scene.problem.rows
    once = scene.neighbours.sum(known[:, None].astype(np.float32))
    near = (once + scene.neighbours.sum(once))[:, 0] > 0
    return near | rows.reach(known) if isinstance(rows, Typed) else near


def fit_free(scene: Scene, plain: Affine, guarded: Array) -> FreeMix | None:
    """`None` if the rows have no neighbours, so that the plain scaler is all there is."""
    if not _has_graph(scene):
        return None
    xp, problem, sample = scene.xp, scene.problem, draw_sample(scene)
    nodes, labels = sample.nodes[: sample.n_val], sample.labels[: sample.n_val]
    unusable = claims_certainty(1 / xp.abs(plain.slope)) & ~guarded
    plain = Affine(xp.where(unusable, 1, plain.slope), xp.where(unusable, 0, plain.bias))
    model = Linear(
        _columns(scene)[:, nodes], plain(problem.logits[nodes]) + problem.val_offset, None
    )
    precision = _PRECISION * np.eye(3, dtype=np.float32)
    weights = newton(scene.target, model, labels, precision, xp.zeros(3, np.float32), 1e-3)[0]
    return FreeMix(plain, xp.where(guarded, 0, weights))


def free_logits(scene: Scene, free: FreeMix | None, plain: Affine) -> Array:
    """[N, K]."""
    if free is None:
        return plain(scene.problem.logits)
    return free.plain(scene.problem.logits) + scene.xp.tensordot(free.weights, _columns(scene), 1)


def trusted_rows(scene: Scene, free: FreeMix | None) -> Array:
    """[N]: the rows that the full mix serves."""
    trust = scene.problem.trust
    trust = np.full(len(scene.problem.logits), Trust.FULL) if trust is None else trust
    if free is None and "typed" not in scene.problem.rows.offers:
        return trust > Trust.NONE
    return (trust == Trust.FULL) | (trust == Trust.NEAR_LABELS) & near_labels(scene)
