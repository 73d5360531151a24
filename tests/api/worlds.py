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


def link_world(seed=0, n=400):
    """Small communities, which the model's embeddings blur. Half the labelled pairs are links."""
    rng = np.random.default_rng(seed)
    groups = np.arange(n) // 10
    pairs = np.argwhere(~np.tri(n, dtype=bool))
    linked = rng.random(len(pairs)) < np.where(np.ptp(groups[pairs], axis=1), 0.002, 0.7)
    links, absent = rng.permutation(pairs[linked]), rng.permutation(pairs[~linked])
    z = (rng.normal(size=(n // 10, 8))[groups] + rng.normal(size=(n, 8))).astype(np.float32)
    scored = np.concatenate([links[:400], absent[:400]])
    return SimpleNamespace(
        graph=np.concatenate([links[400:], links[400:, ::-1]]).T,
        pairs=scored.T,
        labels=(np.arange(800) < 400).astype(int),
        logits=z[scored].prod(1).sum(1),
        z=z,
        val=np.arange(800) % 2 == 0,
        test=np.arange(800) % 2 == 1,
        unobserved=np.concatenate([links[:400], absent]),
    )


def fit_links(w, **changes):
    from dcgc_jax import calibrate_links

    arguments = {"graph": w.graph, "pairs": w.pairs[:, w.val], "labels": w.labels[w.val]}
    return calibrate_links(**arguments | {"logits": w.logits[w.val], "embeddings": w.z} | changes)


def apply_links(fitted, w, **changes):
    arguments = {"graph": w.graph, "pairs": w.pairs, "logits": w.logits, "embeddings": w.z}
    return fitted.apply(**arguments | changes)


def as_tables(w, pd):
    """A world's nodes with text ids, and each table in an order of its own."""
    rng, n = np.random.default_rng(0), len(w.logits)
    ids, logits = np.array([f"u{i}" for i in rng.permutation(n)], object), w.logits.reshape(n, -1)
    names = ["risk"] if logits.shape[1] == 1 else ["dog", "cat", "ant"]
    labels = pd.DataFrame(
        {"node": ids, "split": np.select([w.train, w.val], ["train", "val"], "test")}
    )
    if w.labels.ndim == 2:
        labels[names[::-1]] = w.labels[:, ::-1]
    else:
        labels["label"] = w.labels if len(names) == 1 else np.array(names)[w.labels]
    edges = None
    if isinstance(w.graph, dict):
        edges = pd.concat(
            pd.DataFrame(
                {
                    "source": [f"u{i}" for i in u],
                    "target": ids[v] if t == "paper" else v.astype(str),
                }
            ).assign(source_type=s, relation=r, target_type=t)
            for (s, r, t), (u, v) in w.graph.items()
        ).reset_index(drop=True)
    elif w.graph is not None:
        edges = pd.DataFrame({"source": ids[w.graph[0]], "target": ids[w.graph[1]]})
    tables = {"graph": edges, "labels": labels.sample(frac=1, random_state=0)}
    tables["logits"] = pd.DataFrame({"node": ids} | dict(zip(names, logits.T, strict=True)))
    if "features" in w.more:
        tables["features"] = pd.DataFrame(w.features).add_prefix("x").assign(node=ids)[::-1]
    return tables
