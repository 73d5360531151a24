"""Views from the labels of rows with similar features."""

from typing import Any

from dcgc_jax.calibrators.auto.embedding import embedding
from dcgc_jax.calibrators.auto.regression import Kernel, regression_view
from dcgc_jax.calibrators.auto.view import View
from dcgc_jax.calibrators.neighbours import inverse_root
from dcgc_jax.calibrators.scene import Scene, shared
from dcgc_jax.problem.numerics import Array, last_sum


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
def _diffused(scene: Scene, steps: int) -> Array:
    neighbours = scene.neighbours
    return _unit(neighbours.diffuse(neighbours.gcn(embedding(scene)), steps - 1, restart=0.2))


@shared
def _linear(scene: Scene) -> Array:
    xp, x = scene.xp, embedding(scene)
    scale = scene.frozen("features.scale", lambda: inverse_root(last_sum(x**2).mean()))
    parts = [x, _around(scene)] if "nodes" in scene.problem.rows.offers else [x]
    return xp.concatenate([*(scale * part for part in parts), xp.ones_like(x[:, :1])], axis=1)


def _view(id: str, description: str, kernel: Kernel, *needs: str, **more: Any) -> View:
    return regression_view(f"features.{id}", description, kernel, "features", *needs, **more)


def _diffused_view(steps: int, need: str) -> View:
    kernel = Kernel(lambda scene: _diffused(scene, steps), 1.0)
    return _view(f"diffused-{steps}", "diffused features", kernel, "nodes", need, hops=steps)


VIEWS = (
    _view("own", "own features", Kernel(_own, 0.5)),
    _view("local", "local features", Kernel(_local, 0.5), "nodes", hops=1),
    _diffused_view(2, "no-model"),
    _diffused_view(6, "model"),
    _view("linear", "linear in features", Kernel(_linear, 2.0, linear=True), hops=1),
)
