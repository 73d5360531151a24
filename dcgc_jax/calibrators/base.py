"""What every calibrator is given, and what it is."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from dcgc_jax.calibrators.protocols import FAIR, Protocol
from dcgc_jax.graph import Field, Graph, receptive_field
from dcgc_jax.models import Features, Model

Fit = TypeVar("Fit", bound=Callable[..., Any])


class Fold(NamedTuple):
    """A model trained like the frozen one, but without some of the training nodes."""

    model: Model
    held_out: jax.Array  # [N] those nodes


@struct.dataclass
class Problem:
    """All that a calibrator may know. It holds no test label, so none can reach a fit."""

    graph: Graph
    logits: jax.Array  # [N, K] of the frozen model under `multipliers`
    multipliers: jax.Array  # [E] all ones until an edge weighter has run
    labels: jax.Array  # [N] −1 outside the two masks
    train_mask: jax.Array  # [N] the model has seen these labels; may be empty
    val_mask: jax.Array  # [N] calibrators are fitted on these nodes
    train: Field  # the receptive field of `train_mask`
    val: Field  # the receptive field of `val_mask`
    model: Model | None = None
    features: Features | None = None
    folds: tuple[Fold, ...] = ()
    protocol: Protocol = struct.field(pytree_node=False, default=FAIR)
    has_train: bool = struct.field(pytree_node=False, default=True)  # `train_mask` is not empty

    @property
    def frozen(self) -> Model:
        """The model, for methods that have declared `needs_model`."""
        assert self.model is not None
        return self.model

    def reweighted(self, factors: jax.Array) -> "Problem":
        """The problem after each edge's weight is multiplied by its entry of `factors`."""
        multipliers = self.multipliers * factors
        return replace(self, multipliers=multipliers, logits=self.frozen(multipliers))


def make_problem(
    graph: Graph,
    logits: jax.Array,
    labels: np.ndarray,
    train_mask: np.ndarray,
    val_mask: np.ndarray,
    **optional: Any,
) -> Problem:
    """Assemble checked inputs on the host, dropping every label outside the two masks."""
    known = np.where(train_mask | val_mask, labels, -1).astype(np.int32)
    return Problem(
        graph._replace(nodes=None),
        logits,
        jax.device_put(np.ones(len(graph.senders), np.float32)),
        jax.device_put(known),
        jax.device_put(train_mask),
        jax.device_put(val_mask),
        receptive_field(graph, train_mask),
        receptive_field(graph, val_mask),
        has_train=bool(train_mask.any()),
        **optional,
    )


class Calibrator(NamedTuple):
    """A pair of pure functions, which work under `jit` and `vmap`.

    Attributes:
        fit: `(key, problem) → state`, where the state is a pytree of arrays.
        apply: `(state, problem) → logits` of shape [N, K].
        random: Whether `fit` uses its key. If not, a sweep fits once per split, not once per run.
        needs_model: Whether it calls `problem.model`.
        refit: `(key, problem, state) → state`, a fit that starts from an earlier state.
        edge_weights: `(state, problem) → [E]` multipliers that the method gives the edges.
        explain: `state → dict` of plain values that describe a fit; it runs on the host.
        uses_folds: Whether it gains from `problem.folds`, which cost several trainings.
        fit_apply: `(key, problem) → (state, logits)`, if doing both at once saves work.
    """

    fit: Callable[[jax.Array, Problem], Any]
    apply: Callable[[Any, Problem], jax.Array]
    random: bool = True
    needs_model: bool = False
    refit: Callable[[jax.Array, Problem, Any], Any] | None = None
    edge_weights: Callable[[Any, Problem], jax.Array] | None = None
    explain: Callable[[Any], dict[str, Any]] | None = None
    uses_folds: bool = False
    fit_apply: Callable[[jax.Array, Problem], tuple[Any, jax.Array]] | None = None


def starting_from(first_state: Callable[[jax.Array, Problem], Any]) -> Callable[[Fit], Fit]:
    """Marks a `fit(key, problem, start)` whose `start` is `first_state(key, problem)` by default.

    A sweep can then pass that itself, and one compiled program serves cold and warm starts.
    """

    def mark(fit: Fit) -> Fit:
        vars(fit)["first_state"] = first_state
        return fit

    return mark


class Weighter(NamedTuple):
    """Like a calibrator, but `apply` returns [E] factors for the edge weights."""

    name: str
    fit: Callable[[jax.Array, Problem], Any]
    apply: Callable[[Any, Problem], jax.Array]
    random: bool


def fold_of(field: Field, n_fold: int) -> jax.Array:
    """[R]: deals a field's targets into folds in turn."""
    return jnp.arange(len(field.mask)) % n_fold
