"""What is calibrated: a graph with its logits, and the model behind them if there is one."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from dcgc_jax.calibrators import Problem, make_problem
from dcgc_jax.errors import InputError
from dcgc_jax.graph import Graph, num_nodes
from dcgc_jax.graph.build import to_scipy
from dcgc_jax.interop.graphs import as_graph
from dcgc_jax.interop.models import CheckedModel
from dcgc_jax.models import prepare_features
from dcgc_jax.validation.arrays import count_rows, is_instance
from dcgc_jax.validation.labels import Known
from dcgc_jax.validation.scores import as_logits, check_same_model, warn_if_probabilities


@dataclass(frozen=True)
class Subject:
    """Checked inputs. It keeps the model alive, and so must outlive its problems."""

    source: Any  # the graph as the user gave it
    graph: Graph
    logits: np.ndarray
    model: CheckedModel | None

    @property
    def n_feature(self) -> int:
        return 0 if self.graph.nodes is None else self.graph.nodes.shape[1]

    def problem(self, known: Known, eager: bool, model: bool, features: bool) -> Problem:
        """The calibrator's view of it: on NumPy's or JAX's arrays, and with what it may read."""
        nodes = self.graph.nodes if features else None
        if nodes is not None and eager:
            nodes = np.asarray(nodes) if isinstance(nodes, jax.Array) else to_scipy(nodes)
        elif nodes is not None:
            nodes = prepare_features(self.graph, "global")
        return make_problem(
            self.graph,
            self.logits if eager else jax.device_put(self.logits),
            *known,
            eager=eager,
            model=self.model.freeze(eager) if model and self.model else None,
            features=nodes,
        )


def check_model(name: str, model: Any, source: Any, graph: Graph) -> CheckedModel:
    """Check a model function, or a PyTorch module whose `source` graph is a PyG `Data`."""
    is_module = is_instance(model, "torch.nn", "Module")
    if is_module and is_instance(source, "torch_geometric.data", "Data"):
        from dcgc_jax.interop.pyg import pyg_model

        model = pyg_model(model, source)
    return CheckedModel(name, model, num_nodes(graph), len(graph.senders))


def make_subject(
    source: Any, logits: Any, model: Any, probabilities: bool, n_node: int | None
) -> Subject:
    """Check the graph, and the logits, the model or both. `n_node` sizes a bare edge index."""
    if logits is None and model is None:
        raise InputError("give logits, or model: a function from edge multipliers to logits")
    if logits is None and probabilities:
        raise InputError("probabilities=True describes the logits argument; model returns logits")
    graph = as_graph(source, n_node=count_rows(logits) or n_node)
    if logits is not None:
        logits = as_logits(logits, num_nodes(graph), probabilities)
    if model is None:
        return Subject(source, graph, logits, None)
    checked = check_model("model", model, source, graph)
    if logits is None:
        warn_if_probabilities("model(ones)", checked.logits, "return their logarithm")
    else:
        check_same_model(logits, checked.logits, probabilities)
    return Subject(source, graph, checked.logits if logits is None else logits, checked)
