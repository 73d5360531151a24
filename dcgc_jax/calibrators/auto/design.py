"""All the views of one problem, and the rows that the mix is fitted on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dcgc_jax.calibrators.auto.feature_views import FEATURE_VIEWS, feature_views
from dcgc_jax.calibrators.auto.label_views import label_views
from dcgc_jax.calibrators.auto.logit_views import (
    Smoothers,
    logit_views,
    make_smoothers,
    probe_model,
)
from dcgc_jax.calibrators.auto.mix import biases_and_priors
from dcgc_jax.calibrators.auto.sample import Sample, draw_sample
from dcgc_jax.calibrators.base import Problem
from dcgc_jax.calibrators.learnt_homophily import logit_spread

# The views that are predictions in their own right; the others are corrections.
PREDICTING = (
    "logits",
    "probabilities",
    "neighbours' predictions",
    "diffused predictions",
    "no edges",
    "diffused labels",
    *FEATURE_VIEWS,
)


class Views(NamedTuple):
    """Class scores by name, the logits first. None depends on its own node's label."""

    everywhere: dict[str, jax.Array]  # [N, K]
    by_round: dict[str, jax.Array]  # [R, n, K] for those that are built from labels
    sample: Sample
    smooth: Smoothers


class Design(NamedTuple):
    """The arguments of `fit_mix`. The columns are the scaled views, then a bias per class."""

    rows: jax.Array
    offset: jax.Array
    labels: jax.Array
    held_out: jax.Array
    priors: jax.Array


def build_views(problem: Problem, spread: jax.Array) -> Views:
    """Every view that the problem allows, with the logits in units of `spread`."""
    graph, logits = problem.graph, problem.logits
    sample, smooth = draw_sample(problem), make_smoothers(graph)
    probes = None if problem.model is None else probe_model(problem.model, graph, logits)
    labelled = label_views(problem, sample, smooth)
    if problem.features is not None:
        labelled |= feature_views(problem.features, sample, smooth, logits.shape[1])
    everywhere = logit_views(smooth, logits, probes, spread)
    everywhere |= {name: view.everywhere for name, view in labelled.items()}
    return Views(everywhere, {n: view.by_round for n, view in labelled.items()}, sample, smooth)


def view_scale(view: jax.Array) -> jax.Array:
    """A centred view's standard deviation, with a floor so that rounding noise stays small."""
    return jnp.maximum(jnp.sqrt((view**2).mean()), 1e-3)


def cross_fits(problem: Problem, sample: Sample) -> bool:
    """Whether training nodes join the fitting rows."""
    return bool(problem.folds) and len(sample.nodes) > sample.n_val


def build_design(problem: Problem, views: Views) -> Design:
    """Validation rows under the frozen model, and training rows under models that skipped them."""
    sample, n_class = views.sample, problem.logits.shape[1]
    unseen = _fold_views(problem, views) if cross_fits(problem, sample) else {}
    n_row = len(sample.nodes) if unseen else sample.n_val
    held_out = sample.rounds[:, :n_row]
    columns: list[jax.Array | np.ndarray] = []
    for name, view in views.everywhere.items():
        if name in views.by_round:
            column = views.by_round[name][:, :n_row] / view_scale(view)
        else:
            column = view[sample.nodes[: sample.n_val]] / view_scale(view)
            column = jnp.concatenate([column, unseen[name]]) if unseen else column
        columns.append(column)
    # Validation rows choose among the classes that the validation nodes have.
    present = (sample.labels[: sample.n_val, None] == np.arange(n_class)).any(0)
    barred = (np.arange(n_row) < sample.n_val)[:, None] & ~present & (present.sum() > 1)
    biases, priors = biases_and_priors([name in PREDICTING for name in views.everywhere], present)
    columns += biases
    rows = jnp.stack([jnp.broadcast_to(c, (*held_out.shape, n_class)) for c in columns], axis=-1)
    offset = jnp.where(barred, -1e4, 0.0)
    return Design(rows, offset, sample.labels[:n_row], jnp.asarray(held_out), jnp.asarray(priors))


def _fold_views(problem: Problem, views: Views) -> dict[str, jax.Array]:
    """The scaled label-free views of the sample's training nodes, each under its fold's model."""
    graph, nodes = problem.graph, views.sample.nodes[views.sample.n_val :]
    # One function of the fold's number, so that only the models themselves compile several times.
    models = [lambda multipliers, fold=fold: fold.model(multipliers) for fold in problem.folds]

    def rows(index: jax.Array, held_out: jax.Array) -> dict[str, jax.Array]:
        def model(multipliers: jax.Array) -> jax.Array:
            return jax.lax.switch(index, models, multipliers)

        logits = model(problem.multipliers)
        probes = None if problem.model is None else probe_model(model, graph, logits)
        own = logit_views(views.smooth, logits, probes, logit_spread(logits))
        return {
            n: jnp.where(held_out[:, None], v[nodes] / view_scale(v), 0) for n, v in own.items()
        }

    held_out = jnp.stack([fold.held_out[nodes] for fold in problem.folds])
    parts = jax.lax.map(lambda args: rows(*args), (jnp.arange(len(models)), held_out))
    return {name: part.sum(0) for name, part in parts.items()}
