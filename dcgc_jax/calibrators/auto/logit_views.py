"""Views of the model's output alone: a row's logits, and those around it."""

from collections.abc import Callable

from dcgc_jax.calibrators.auto.view import View
from dcgc_jax.calibrators.scene import Scene, shared, soft_predictions, unit_logits
from dcgc_jax.problem.numerics import Array, last_sum


def log_shares(scene: Scene, shares: Array, floor: Array) -> Array:
    """Scores from class-form `shares`, which `floor` keeps finite."""
    return scene.target.scores(scene.xp.log(shares + floor))


def logits_times(
    id: str, description: str, factor: Callable[[Scene], Array], *needs: str, hops: int = 0
) -> View:
    """The logits times a standardised `factor` of shape [N, G or 1, 1]: a varying temperature."""

    def scores(scene: Scene) -> Array:
        return scene.target.scores(unit_logits(scene) * scene.standardise(id, factor(scene)))

    return View(id, f"logits × {description}", scores, needs, hops)


def _spread(scene: Scene) -> Array:
    h = unit_logits(scene)
    return scene.xp.log(scene.xp.sqrt(last_sum(h**2) / h.shape[-1]) + 0.05)


@shared
def _around(scene: Scene) -> Array:
    return scene.neighbours.mean(soft_predictions(scene))


def _diffused(scene: Scene) -> Array:
    far = scene.neighbours.diffuse(soft_predictions(scene), 10)
    return log_shares(scene, far / last_sum(far), 0.02)


VIEWS = (
    View("logits", "logits", lambda s: s.target.scores(unit_logits(s)), predicts=True),
    View(
        "probabilities",
        "probabilities",
        lambda scene: scene.target.scores(soft_predictions(scene)),
        predicts=True,
    ),
    logits_times("logits.by-spread", "spread", _spread),
    logits_times(
        "logits.by-agreement",
        "agreement",
        lambda scene: last_sum(soft_predictions(scene) * _around(scene)),
        "neighbours",
        hops=1,
    ),
    View(
        "predictions.near",
        "neighbours' predictions",
        lambda scene: log_shares(scene, _around(scene), 0.05),
        ("neighbours",),
        hops=1,
        predicts=True,
    ),
    View(
        "predictions.diffused-10",
        "diffused predictions",
        _diffused,
        ("nodes",),
        hops=10,
        predicts=True,
    ),
)
