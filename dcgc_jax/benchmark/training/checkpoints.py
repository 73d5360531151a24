"""One file per run, from which training goes on to the same result."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from dcgc_jax.benchmark.models import Network
from dcgc_jax.benchmark.settings import Schedule
from dcgc_jax.benchmark.task import Task
from dcgc_jax.benchmark.tasks.check import fingerprint
from dcgc_jax.benchmark.training.state import Epoch, Run, Snapshot, State
from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import Npz, open_npz
from dcgc_jax.storage.files import atomic_write

FORMAT = 1


class Store:
    """The files in `folder`. With no folder, nothing is kept and nothing is found."""

    def __init__(
        self,
        folder: str | os.PathLike[str] | None,
        task: Task,
        network: Network,
        schedule: Schedule,
    ) -> None:
        self._folder, self._cap = None if folder is None else Path(folder), schedule.epochs
        if folder is not None:
            # The cap is left out, so that a higher one trains a finished run further.
            plan = replace(schedule, epochs=0, seeds=())
            owner = fingerprint(task), network.model, network.architecture, plan
            self._owner = np.frombuffer(hashlib.sha256(repr(owner).encode()).digest(), np.uint8)

    def _file(self, run: Run) -> Path | None:
        return self._folder / f"seed-{run.seed}-fold-{run.fold}.npz" if self._folder else None

    def save(self, run: Run, snapshot: Snapshot) -> None:
        if file := self._file(run):
            leaves, history = jax.tree.leaves(snapshot.state), np.array(snapshot.history)
            with atomic_write(file) as stream:
                np.savez(stream, *leaves, format=FORMAT, owner=self._owner, history=history)

    def load(self, run: Run, like: State) -> Snapshot | None:
        file = self._file(run)
        if file is None or not os.path.exists(file):
            return None
        try:
            with open_npz(file) as stored:
                return self._read(stored, like)
        except InputError as error:
            raise InputError(f"{error}; delete it to train again, or use another folder") from error

    def _read(self, stored: Npz, like: State) -> Snapshot:
        if (found := stored["format"].tolist()) != FORMAT:
            raise InputError(f"{stored.path}: has format {found}, but this release reads {FORMAT}")
        if not np.array_equal(stored["owner"], self._owner):
            raise InputError(f"{stored.path}: a checkpoint of other data, model or schedule")
        shapes, structure = jax.tree.flatten(like)
        leaves, history = [stored[f"arr_{i}"] for i in range(len(shapes))], stored["history"]
        if [(x.shape, x.dtype) for x in leaves] != [(x.shape, x.dtype) for x in shapes] or (
            history.shape[1:] != (len(Epoch._fields),) or history.dtype != np.float64
        ):
            raise InputError(f"{stored.path}: its arrays do not fit the model")
        if len(history) > self._cap:
            raise InputError(
                f"{stored.path}: holds {len(history)} epochs, more than the cap of {self._cap}"
            )
        state = jax.tree.unflatten(structure, jax.device_put(leaves))
        return Snapshot(state, tuple(Epoch(*row) for row in history.tolist()))
