"""`auto`: a learnt mix of views of the graph. `docs/methods.md` describes it."""

from dcgc_jax.calibrators.auto.calibrator import mix_of_views

AUTO = mix_of_views()

__all__ = ["AUTO"]
