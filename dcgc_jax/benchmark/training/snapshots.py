"""One checkpoint per run, from which training goes on to the same result."""

import hashlib
from dataclasses import replace

import numpy as np

from dcgc_jax.benchmark.models import Network
from dcgc_jax.benchmark.settings import Schedule
from dcgc_jax.benchmark.task import Task
from dcgc_jax.benchmark.tasks.check import fingerprint
from dcgc_jax.benchmark.training.state import Epoch, Snapshot, State
from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import Npz
from dcgc_jax.storage.trees import read_tree


def owner_hash(task: Task, network: Network, schedule: Schedule) -> np.ndarray:
    """Whose a snapshot is. The cap is left out, so that a higher one trains a run further."""
    plan = replace(schedule, epochs=0, seeds=())
    owner: tuple = fingerprint(task), network.model, network.architecture, plan
    owner += (schedule.share,) * (schedule.share != 1)
    return np.frombuffer(hashlib.sha256(repr(owner).encode()).digest(), np.uint8)


def read_snapshot(stored: Npz, owner: np.ndarray | None, blank: State, cap: int) -> Snapshot:
    if not np.array_equal(stored["owner"], np.asarray(owner)):
        raise InputError(f"{stored.path}: a checkpoint of other data, model or schedule")
    history = stored["history"]
    if history.shape[1:] != (len(Epoch._fields),) or history.dtype != np.float64:
        raise InputError(f"{stored.path}: damaged: its history is not a table of epochs")
    if len(history) > cap:
        raise InputError(f"{stored.path}: holds {len(history)} epochs, more than the cap of {cap}")
    return Snapshot(read_tree(stored, blank), tuple(Epoch(*row) for row in history.tolist()))
