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


@shared
def _further(scene: Scene) -> Array:
    return scene.neighbours.mean(_around(scene))


@shared
def surrounding_predictions(scene: Scene) -> Array:
    """[N, 2 G C + 2]: Mz, M²z, the degree and 1, from which a regression learns who meets whom."""
    xp, degree = scene.xp, scene.neighbours.degree[:, None]
    parts = [z.reshape(len(z), -1) for z in (_around(scene), _further(scene))]
    size = 0.3 * scene.standardise("degree", xp.log1p(degree))
    return xp.concatenate([*parts, size, xp.ones_like(size)], axis=1)


def _diffused(steps: int, need: str) -> View:
    def scores(scene: Scene) -> Array:
        far = scene.neighbours.diffuse(soft_predictions(scene), steps)
        return log_shares(scene, far / last_sum(far), 0.02)

    id = f"predictions.diffused-{steps}"
    return View(id, "diffused predictions", scores, ("nodes", need), steps, predicts=True)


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
        "predictions.further",
        "predictions two hops away",
        lambda scene: log_shares(scene, _further(scene), 0.05),
        ("nodes", "no-model"),
        hops=2,
    ),
    _diffused(2, "no-model"),
    _diffused(10, "model"),
)
