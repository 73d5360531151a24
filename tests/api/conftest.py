from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dcgc_jax.data import synthetic_graph

N = 240


@pytest.fixture(scope="session")
def case():
    """An over-confident one-layer model, as a JAX and as a NumPy function."""
    data = synthetic_graph(N, n_class=3)
    senders, receivers = np.asarray(data.graph.senders), np.asarray(data.graph.receivers)
    own = 3 * np.log(data.posterior).astype(np.float32)
    messages = 0.2 * own[senders]

    def numpy_model(multipliers):
        out = own.copy()
        np.add.at(out, receivers, np.asarray(multipliers)[:, None] * messages)
        return out

    def jax_model(multipliers):
        return own + jax.ops.segment_sum(multipliers[:, None] * jnp.asarray(messages), receivers, N)

    nodes = np.arange(N)
    return SimpleNamespace(
        graph=data.graph,
        edges=np.stack([senders, receivers]),
        labels=np.asarray(data.labels),
        logits=numpy_model(np.ones(len(senders), np.float32)),
        numpy_model=numpy_model,
        jax_model=jax_model,
        train=nodes < 40,
        val=(nodes >= 40) & (nodes < 140),
        test=nodes >= 140,
    )


@pytest.fixture
def run(case):
    """`calibrate` on the case, with any argument replaced."""
    from dcgc_jax import calibrate

    def run(**changes):
        arguments = {"graph": case.graph, "labels": case.labels, "val_mask": case.val}
        arguments |= {"logits": case.logits, "train_mask": case.train, "method": "ts"}
        return calibrate(**arguments | changes)

    return run


@pytest.fixture
def register(monkeypatch):
    """`register_calibrator`, undone after the test."""
    from dcgc_jax.calibrators import registry

    monkeypatch.setattr(registry, "_REGISTERED", {})
    return registry.register_calibrator
