"""Small graphs with frozen models of each kind, in NumPy."""

from types import SimpleNamespace

import numpy as np
from scipy.special import expit, softmax


def edges_by(similar, rng, degree=6, homophily=0.85):
    """Both directions of edges that mostly join nodes with the same value of `similar`."""
    n = len(similar)
    u, v = rng.integers(n, size=(2, 6 * degree * n))
    alike = similar[u] == similar[v]
    odds = np.where(alike, homophily / alike.mean(), (1 - homophily) / (1 - alike.mean()))
    chosen = (rng.random(len(u)) < odds / 12) & (u < v)
    ends = np.unique(np.stack([u[chosen], v[chosen]]), axis=1)
    return np.concatenate([ends, ends[::-1]], axis=1)


def world(kind="multiclass", seed=0, n=900, shares=(0.5, 0.3, 0.2)):
    """The model sees each node alone, so that the graph has much to add. It is over-confident."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(3, n, p=shares)
    evidence = 1.2 * (np.eye(3)[classes] + rng.normal(size=(n, 3)) / 1.2**0.5)
    posterior = evidence + np.log([0.5, 0.3, 0.2])
    graph, labels, logits, more = edges_by(classes, rng, 12), classes, 2.5 * posterior, {}
    odds = np.log(softmax(posterior, 1) / (1 - softmax(posterior, 1)))
    if kind == "binary":
        labels, logits = (classes == 2).astype(int), 1.5 * odds[:, 2] + 2
    elif kind == "multilabel":
        labels = np.stack([classes == 0, classes != 1, classes == 2], axis=1).astype(int)
        logits = 1.5 * odds * [1, -1, 1] + 1
    elif kind == "typed":
        authors = np.where(rng.random((3, n)) < 0.85, classes, rng.integers(3, size=(3, n)))
        authors = authors * 60 + rng.integers(60, size=(3, n))
        wrote = np.stack([authors.ravel(), np.tile(np.arange(n), 3)])
        at = np.stack([np.arange(180), np.arange(180) // 10])
        graph = {("author", "wrote", "paper"): wrote, ("author", "at", "lab"): at}
        more = {"node_type": "paper"}
    features = (np.eye(3)[classes] @ rng.normal(size=(3, 8)) + rng.normal(size=(n, 8))).round(3)
    if kind == "separate":
        graph, more = None, {"features": features}
    rows = np.arange(n)
    return SimpleNamespace(
        graph=graph,
        labels=labels,
        logits=logits.astype(np.float32),
        features=features,
        train=rows % 10 < 3,
        val=(rows % 10 >= 3) & (rows % 10 < 6),
        test=rows % 10 >= 6,
        more=more,
        given={key: x for key, x in more.items() if key == "features"},
        raw=expit(logits) if kind in ("binary", "multilabel") else softmax(logits, 1),
    )


def fit(w, **changes):
    from dcgc_jax import calibrate

    arguments = {"graph": w.graph, "labels": w.labels, "val_mask": w.val, "train_mask": w.train}
    return calibrate(**arguments | {"logits": w.logits} | w.more | changes)


def loss(probs, labels, mask=slice(None)):
    """The mean negative log-likelihood of a label, in float64."""
    probs, labels = np.float64(probs[mask]), labels[mask]
    if probs.shape == labels.shape:
        return -np.log(np.where(labels == 1, probs, 1 - probs)).mean()
    return -np.log(probs[np.arange(len(labels)), labels]).mean()


KINDS = ("multiclass", "binary", "multilabel", "typed", "separate")
