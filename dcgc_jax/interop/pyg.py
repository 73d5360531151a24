"""A PyTorch Geometric model as a differentiable JAX function. Needs the `torch` extra."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from dcgc_jax.errors import InputError
from dcgc_jax.interop.host import HostFunction
from dcgc_jax.interop.messages import weighted_layers
from dcgc_jax.interop.models import agree, probe_multipliers
from dcgc_jax.validation.arrays import to_host
from dcgc_jax.validation.scores import check_logits

Forward = Callable[[Any, Data], torch.Tensor]
_Route = Callable[[torch.Tensor], torch.Tensor]
_SAY_HOW = (
    "say how to get its logits with "
    "dcgc_jax.interop.pyg.pyg_model(model, data, forward=lambda model, data: ...)"
)


def pyg_model(
    module: torch.nn.Module, data: Data, *, forward: Forward | None = None
) -> Callable[[Any], Any]:
    """`multipliers → logits` for a PyG model, with gradients, for `calibrate`'s `model`.

    The multipliers take the first of these routes that reproduces the model on all ones and
    changes its output otherwise: `data.edge_weight`; each layer's own `edge_weight` argument, with
    a mask on the messages of layers that have none; a mask on every layer's messages.

    Each call runs on the module's device, in evaluation mode and past the caches of `cached=True`
    layers, and leaves the module as it found it.

    Args:
        module: The trained model.
        data: Its graph, with a plain `edge_index`.
        forward: `(module, data) → logits`. By default a `module.forward` with one required
            argument gets `data`. Any other gets `x` and `edge_index`, and those attributes of
            `data` that its further arguments name.

    Raises:
        InputError: If the model cannot be called so, or is not deterministic.
    """
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"module must be a torch.nn.Module, got {type(module).__name__}")
    if not isinstance(data, Data) or data.edge_index is None:
        raise InputError(f"data must be a PyG Data with an edge_index, got {type(data).__name__}")
    runner = _Runner(module, data, forward or _call_by_signature)
    try:
        logits = runner.logits(runner.unweighted, runner.ones)
    except (TypeError, AttributeError) as error:
        raise InputError(f"cannot call the model on data ({error}); {_SAY_HOW}") from error
    logits = check_logits("the model's output", logits, len(logits))
    if not agree(logits, runner.logits(runner.unweighted, runner.ones)):
        raise InputError(
            "model is not deterministic in evaluation mode; pass training=self.training to its "
            "dropout, and turn any sampling off"
        )
    route = runner.choose_route(logits)
    vjp = partial(runner.vjp, route) if runner.has_gradient(route) else None
    return HostFunction(partial(runner.logits, route), logits.shape, vjp)


def _call_by_signature(module: torch.nn.Module, data: Data) -> torch.Tensor:
    parameters = inspect.signature(module.forward).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    if len(required) == 1 and "edge_index" not in (p.name for p in named):
        return module(data.x if required[0] in ("x", "input") else data)
    further = {p.name: data[p.name] for p in named[2:] if p.name in data}
    if missing := [name for name in required[2:] if name not in further]:
        if missing != ["edge_weight"]:
            raise InputError(f"the model needs {missing[0]!r}, which data lacks; {_SAY_HOW}")
        further["edge_weight"] = None
    return module(data.x, data.edge_index, **further)


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode with the adjacency caches set aside; each submodule gets its own back."""
    with ExitStack() as restore:
        for layer in module.modules():
            restore.callback(setattr, layer, "training", layer.training)
            if getattr(layer, "cached", False) is True:
                for name in ["cached", *(n for n in vars(layer) if n.startswith("_cached"))]:
                    restore.callback(setattr, layer, name, getattr(layer, name))
                    setattr(layer, name, False if name == "cached" else None)
        module.eval()
        yield


class _Runner:
    """Runs one module on one graph, taking and giving NumPy arrays."""

    def __init__(self, module: torch.nn.Module, data: Data, forward: Forward) -> None:
        like = next((p for p in module.parameters() if p.is_floating_point()), None)
        self._device = data.edge_index.device if like is None else like.device
        self._dtype = torch.float32 if like is None else like.dtype
        self._module, self._data, self._forward = module, copy.copy(data).to(self._device), forward
        self.ones = np.ones(data.edge_index.shape[1], np.float32)

    def unweighted(self, multipliers: torch.Tensor) -> torch.Tensor:
        return self._forward(self._module, copy.copy(self._data))

    def _through_data(self, multipliers: torch.Tensor) -> torch.Tensor:
        data = copy.copy(self._data)
        weight = data.edge_weight
        data.edge_weight = multipliers if weight is None else multipliers.view_as(weight) * weight
        return self._forward(self._module, data)

    def _through_layers(self, multipliers: torch.Tensor, masks_only: bool = False) -> torch.Tensor:
        edges = self._data.edge_index.as_subclass(torch.Tensor)
        with weighted_layers(self._module, edges, multipliers, masks_only=masks_only):
            return self.unweighted(multipliers)

    def choose_route(self, logits: np.ndarray) -> _Route:
        """The first route that works, or else the model as it is, which ignores the multipliers."""
        uneven = probe_multipliers(len(self.ones))
        masks = partial(self._through_layers, masks_only=True)
        for route in (self._through_data, self._through_layers, masks):
            try:
                faithful = agree(logits, self.logits(route, self.ones))
                if faithful and not agree(logits, self.logits(route, uneven), 1e-6):
                    return route
            except (InputError, RuntimeError, TypeError, AttributeError):
                continue  # the model runs as it is, so only this route is at fault
        return self.unweighted

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=self._dtype, device=self._device)

    def logits(self, route: _Route, multipliers: np.ndarray) -> np.ndarray:
        if multipliers.shape != self.ones.shape:
            raise InputError(f"data has {len(self.ones)} edges, got shape {multipliers.shape}")
        with _evaluating(self._module), torch.no_grad():
            logits = route(self._tensor(multipliers))
        if not isinstance(logits, torch.Tensor):
            raise InputError(f"the model returned a {type(logits).__name__}; {_SAY_HOW}")
        return to_host(logits)

    @contextmanager
    def _recording(self, route: _Route, multipliers: np.ndarray) -> Iterator[tuple]:
        with _evaluating(self._module), torch.inference_mode(False), torch.enable_grad():
            weights = self._tensor(multipliers).requires_grad_()
            yield route(weights), weights

    def has_gradient(self, route: _Route) -> bool:
        """False if the model detaches its output or runs under its own `no_grad`."""
        with self._recording(route, self.ones) as (logits, _):
            return logits.requires_grad

    def vjp(self, route: _Route, multipliers: np.ndarray, cotangent: np.ndarray) -> torch.Tensor:
        with self._recording(route, multipliers) as (logits, weights):
            pull = self._tensor(cotangent).to(logits)
            return torch.autograd.grad(logits, weights, pull, materialize_grads=True)[0]
