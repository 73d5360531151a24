"""The views of one problem in standard units, and the rows that the mix is fitted on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dcgc_jax.calibrators.auto.sample import draw_sample
from dcgc_jax.calibrators.auto.view import View
from dcgc_jax.calibrators.platt import Affine
from dcgc_jax.calibrators.scene import Scene, shared
from dcgc_jax.problem.numerics import Array, each, switch
from dcgc_jax.problem.target import SOFTMAX

_MAX_BIASES = 64  # with more classes, a bias for each costs more than it gives


class Design(NamedTuple):
    """What `fit_mix` fits on."""

    columns: Array  # [R, D, n, K] the views as each round sees them
    offset: Array  # [n, K] added to the mix
    biased: Array | None  # [K] 1 where the mix has a bias
    labels: Array  # [n, ...]
    held_out: Array  # [R, n] each round's held-out rows; the last round has none
    near: np.ndarray | None = None  # [D] the views that need a label near the row, if there are any


@shared
def _scores(scene: Scene, view: View) -> Array:
    return view.scores(scene)


def _middle(scene: Scene, view: View) -> Array:
    """[K]: a sigmoid's views are centred for each label; a softmax's already are for each row."""
    if scene.target == SOFTMAX:
        return np.float32(0)
    return scene.frozen(f"{view.id}.middle", lambda: _scores(scene, view).mean(0))


def unit_of(scene: Scene, view: View) -> Array:
    """The view's standard deviation at the fit, with a floor so that rounding noise stays small."""

    def estimate() -> Array:
        centred = _scores(scene, view) - _middle(scene, view)
        return scene.xp.maximum(scene.xp.sqrt((centred**2).mean()), 1e-3)

    return scene.frozen(f"{view.id}.unit", estimate)


def standard(scene: Scene, view: View, scores: Array | None = None) -> Array:
    """The view, or other `scores` of it, in its standard units."""
    scores = _scores(scene, view) if scores is None else scores
    return (scores - _middle(scene, view)) / unit_of(scene, view)


def resting_bias(scene: Scene, plain: Affine) -> Array:
    """[K]: what the mix adds before its own bias, so that with the logits alone it is `plain`.

    Sigmoids thus start from Platt's biases, which have seen every validation row.
    """
    logits = scene.target.scores(scene.bounded("logits", scene.problem.logits))
    return plain.bias if scene.target == SOFTMAX else plain(logits.mean(0))


def cross_fits(scene: Scene) -> bool:
    """Whether training rows join the fitting rows."""
    sample = draw_sample(scene)
    return bool(scene.problem.folds) and len(sample.nodes) > sample.n_val


def build_design(scene: Scene, views: list[View], plain: Affine) -> Design:
    """Validation rows under the frozen model, and training rows under models that skipped them."""
    xp, sample, n_column = scene.xp, draw_sample(scene), scene.problem.logits.shape[1]
    unseen = _fold_views(scene, [v for v in views if not v.by_round]) if cross_fits(scene) else {}
    n_row = len(sample.nodes) if unseen else sample.n_val
    held_out, labels, columns = sample.rounds[:, :n_row], sample.labels[:n_row], []
    for view in views:
        if view.by_round:
            column = standard(scene, view, view.by_round(scene)[:, :n_row])
        else:
            column = standard(scene, view, _scores(scene, view)[sample.nodes[: sample.n_val]])
            column = xp.concatenate([column, unseen[view.id]]) if unseen else column
        columns.append(xp.broadcast_to(column, (*held_out.shape, n_column)))

    offset, biased = scene.problem.val_offset, xp.ones(n_column, np.float32)
    if scene.target == SOFTMAX:
        # Validation rows choose among the classes that they have, and a class that they lack rules
        # out biases: the fit must not learn that it never occurs.
        present = (labels[: sample.n_val, None] == np.arange(n_column)).any(0)
        offset = offset - np.float32(1e4) * (~present & (present.sum() > 1))
        biased = biased * present.all()
    offset = resting_bias(scene, plain) + (np.arange(n_row) < sample.n_val)[:, None] * offset
    biased = biased if n_column <= _MAX_BIASES else None
    near = np.array([view.near for view in views])
    stacked = xp.stack(columns, axis=1)
    return Design(stacked, offset, biased, labels, held_out, near if near.any() else None)


def _fold_views(scene: Scene, views: list[View]) -> dict[str, Array]:
    """The label-free views of the sample's training rows, each under its fold's model."""
    xp, problem, sample = scene.xp, scene.problem, draw_sample(scene)
    nodes, neighbours = sample.nodes[sample.n_val :], scene.neighbours
    # One function of the fold's number, so that only the models themselves compile several times.
    models = [lambda multipliers, fold=fold: fold.model(multipliers) for fold in problem.folds]

    def rows(given: tuple[Array, Array]) -> dict[str, Array]:
        index, held_out = given

        def model(multipliers: Array) -> Array:
            return switch(index, models, multipliers)

        own = Scene(replace(problem, logits=model(problem.multipliers), model=model))  # type: ignore[arg-type]
        own.neighbours = neighbours
        return {v.id: xp.where(held_out[:, None], standard(own, v)[nodes], 0) for v in views}

    held_out = xp.stack([fold.held_out[nodes] for fold in problem.folds])
    parts = each(rows, (xp.arange(len(models)), held_out))
    return {id: part.sum(0) for id, part in parts.items()}
