"""Fit, save, apply as the graph grows, read the drift, and update: python deploy.py."""

import numpy as np

from dcgc_jax import calibrate, load_calibrator, nll

rng = np.random.default_rng(0)


def world(n: int, shares: list[float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Edges, labels, and an over-confident model's logits. Most edges stay within a class."""
    labels, ends = rng.choice(3, n, p=shares), rng.integers(0, n, (2, 12 * n))
    ends = ends[:, (labels[ends[0]] == labels[ends[1]]) | (rng.random(12 * n) < 0.2)]
    return np.c_[ends, ends[::-1]], labels, 3 * (1.2 * np.eye(3)[labels] + rng.normal(size=(n, 3)))


# Fit on the first 3,000 nodes, and save.
edges, labels, logits = world(3300, [0.4, 0.3, 0.3])
early = edges[:, edges.max(0) < 3000]
result = calibrate(early, labels[:3000], np.arange(600), logits=logits[:3000])
result.calibrator.save("calibrator.npz")

# The graph has grown. Score its new nodes alone.
fitted, new = load_calibrator("calibrator.npz"), np.arange(3000, 3300)
out = fitted.apply(edges, logits=logits, nodes=new)
print(f"grown: shifted={out.drift.shifted}, NLL {nll(out.probs, labels[new]):.3f}")

# On another graph it warns, and sets its stored labels aside.
edges, labels, logits = world(3000, [0.05, 0.15, 0.8])
fresh, rest = np.arange(100), np.arange(100, 3000)
out = fitted.apply(edges, logits=logits, nodes=rest)
print(f"other: shifted={out.drift.shifted}, NLL {nll(out.probs, labels[rest]):.3f}")

# A hundred labels adapt it to that graph.
out = fitted.update(edges, labels, fresh, logits=logits).apply(edges, logits=logits, nodes=rest)
print(f"updated: shifted={out.drift.shifted}, NLL {nll(out.probs, labels[rest]):.3f}")
