"""Views from the labels of rows with similar features, by kernel ridge regression.

With A = (Gram + ridge · I)⁻¹, the prediction for row i from all other rows is
−Σ_{j≠i} A_ij y_j / A_ii. So leaving a row's own label out costs nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dcgc_jax.calibrators.auto.embedding import embedding
from dcgc_jax.calibrators.auto.sample import N_FOLD, draw_sample, places
from dcgc_jax.calibrators.auto.view import View
from dcgc_jax.calibrators.base import Trust
from dcgc_jax.calibrators.neighbours import inverse_root
from dcgc_jax.calibrators.scene import Scene, shared
from dcgc_jax.problem.numerics import (
    Array,
    each,
    invert_positive,
    last_sum,
    namespace,
    put,
)

_BLOCK = 2048  # rows whose kernel values exist at one time


class _Kernel(NamedTuple):
    points: Callable[[Scene], Array]  # [N, D]
    ridge: float
    linear: bool = False  # ⟨x, y⟩; otherwise exp(⟨x, y⟩ − 1), a Gaussian on unit vectors

    def between(self, x: Array, anchors: Array) -> Array:
        return x @ anchors.T if self.linear else namespace(x).exp(x @ anchors.T - 1)

    def predict(self, x: Array, anchors: Array, dual: Array) -> Array:
        if self.linear:
            return x @ (anchors.T @ dual)
        size = -(-len(x) // -(-len(x) // _BLOCK))
        blocks = namespace(x).pad(x, ((0, -len(x) % size), (0, 0))).reshape(-1, size, x.shape[1])
        out = each(lambda block: self.between(block, anchors) @ dual, blocks)
        return out.reshape(-1, dual.shape[1])[: len(x)]


def regress(gram: Array, targets: Array) -> tuple[Array, Array]:
    """Each round's [n, K] dual weights, and its predictions from all rows but one's own."""
    xp, n_row = namespace(gram), len(gram)
    inverse = invert_positive(gram)
    diagonal = xp.diagonal(inverse)[:, None]

    def without(fold: Array) -> tuple[Array, Array]:
        """Dropping the rows F turns A into A − A_Fᵀ (A_FF)⁻¹ A_F."""
        held = fold + np.arange(0, n_row, N_FOLD)
        y, rows = put(targets, held, 0), inverse[held]
        solved = invert_positive(rows[:, held]) @ rows
        dual = put(inverse @ y - rows.T @ (solved @ y), held, 0)
        remaining = put(diagonal - (solved * rows).sum(0)[:, None], held, 1)
        return dual, put(y - dual / remaining, held, -(solved @ y))

    whole = inverse @ targets, -((inverse - xp.diag(diagonal[:, 0])) @ targets) / diagonal
    parts = each(without, xp.arange(N_FOLD))
    duals, rounds = (xp.concatenate([a, b[None]]) for a, b in zip(parts, whole, strict=True))
    return duals, rounds


@shared
def _regression(scene: Scene, kernel: _Kernel) -> tuple[Array, Array, Array]:
    """The anchors' points, and the results of `regress` on their labels."""
    sample, target, xp = draw_sample(scene), scene.target, scene.xp
    nodes, real, labels = (x[: sample.n_anchor] for x in sample[:3])
    anchors = kernel.points(scene)[nodes]
    gram = xp.where(real & real[:, None], kernel.between(anchors, anchors), 0)
    targets = target.columns(target.one_hot(labels, scene.problem.logits.shape[1]))
    return anchors, *regress(gram + kernel.ridge * xp.eye(len(gram), dtype=gram.dtype), targets)


def _view(id: str, description: str, kernel: _Kernel, *needs: str, **more: Any) -> View:
    def fit(scene: Scene) -> tuple[Array, Array, Array]:
        anchors, duals, rounds = _regression(scene, kernel)
        if kernel.linear:  # its anchors matter only through one matrix
            return (
                scene.xp.eye(anchors.shape[1], dtype=np.float32),
                anchors.T @ duals[-1],
                rounds[-1],
            )
        return anchors, duals[-1], rounds[-1]

    def scores(scene: Scene) -> Array:
        anchors, dual, left_out = scene.frozen(id, lambda: fit(scene))
        place, points, trust = places(scene), kernel.points(scene), scene.problem.trust
        if trust is None or not len(rows := np.flatnonzero(trust > Trust.NONE)):
            predicted = kernel.predict(points, anchors, dual)
        else:
            blank = np.zeros(scene.problem.logits.shape, np.float32)
            predicted = put(blank, rows, kernel.predict(points[rows], anchors, dual))
        anchored = ((place >= 0) & (place < len(left_out)))[:, None]
        own = left_out[place.clip(0, len(left_out) - 1)]
        return scene.target.centre(scene.xp.where(anchored, own, predicted))

    def by_round(scene: Scene) -> Array:
        (anchors, duals, rounds), sample = _regression(scene, kernel), draw_sample(scene)
        if len(others := sample.nodes[sample.n_anchor :]):
            wide = duals.swapaxes(0, 1).reshape(len(anchors), -1)
            more = kernel.predict(kernel.points(scene)[others], anchors, wide)
            more = more.reshape(len(others), len(duals), -1).swapaxes(0, 1)
            rounds = scene.xp.concatenate([rounds, more], axis=1)
        return scene.target.centre(rounds)

    needs = "features", "labels", *needs
    return View(id, description, scores, needs, predicts=True, by_round=by_round, **more)


def _unit(x: Array) -> Array:
    return x * inverse_root(last_sum(x**2))


@shared
def _around(scene: Scene) -> Array:
    return scene.neighbours.mean(embedding(scene))


@shared
def _own(scene: Scene) -> Array:
    return _unit(embedding(scene))


@shared
def _local(scene: Scene) -> Array:
    return scene.xp.concatenate([_own(scene), _unit(_around(scene))], axis=1) * 0.5**0.5


@shared
def _diffused(scene: Scene) -> Array:
    neighbours = scene.neighbours
    return _unit(neighbours.diffuse(neighbours.gcn(embedding(scene)), 5, restart=0.2))


@shared
def _linear(scene: Scene) -> Array:
    xp, x = scene.xp, embedding(scene)
    scale = scene.frozen("features.scale", lambda: inverse_root(last_sum(x**2).mean()))
    parts = [x, _around(scene)] if "nodes" in scene.problem.rows.offers else [x]
    return xp.concatenate([*(scale * part for part in parts), xp.ones_like(x[:, :1])], axis=1)


VIEWS = (
    _view("features.own", "own features", _Kernel(_own, 0.5)),
    _view("features.local", "local features", _Kernel(_local, 0.5), "nodes", hops=1),
    _view("features.diffused-6", "diffused features", _Kernel(_diffused, 1.0), "nodes", hops=6),
    _view("features.linear", "linear in features", _Kernel(_linear, 2.0, linear=True), hops=1),
)
