"""An output folder that keeps finished work, so that a stopped sweep can resume."""

import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dcgc_jax.errors import InputError
from dcgc_jax.storage.arrays import open_npz
from dcgc_jax.storage.files import atomic_write
from dcgc_jax.sweep.results import FILE_NAME, FORMAT, read_json, write_json


class Checkpoints:
    """Files under `out/checkpoints`. With no `out`, nothing is kept and nothing is found."""

    def __init__(self, out: str | os.PathLike[str] | None, config: dict[str, Any]) -> None:
        """Claim `out` for `config`, or refuse it if it holds anything else."""
        self._folder = None if out is None else Path(out) / "checkpoints"
        if self._folder is None:
            return
        config = json.loads(json.dumps(config))
        claim = self._folder / "config.json"
        for file in (self._folder.parent / FILE_NAME, claim):
            if os.path.exists(file):
                _require_same(file, read_json(file).get("config"), config)
        if not os.path.exists(claim) and any(self._folder.glob("[!.]*")):
            raise InputError(f"{self._folder}: holds files but no config.json; use another folder")
        write_json(claim, {"config": config})

    def _existing(self, name: str) -> Path | None:
        return self._folder / name if self._folder and (self._folder / name).exists() else None

    def load_part(self, name: str) -> dict[str, Any] | None:
        """What `save_part` stored under `name`, if anything."""
        file = self._existing(f"{name}.json")
        part = read_json(file).get("part") if file else None
        if file and not isinstance(part, dict):
            raise InputError(f"{file}: damaged checkpoint; delete it to compute it again")
        return part

    def save_part(self, name: str, part: dict[str, Any]) -> None:
        if self._folder:
            write_json(self._folder / f"{name}.json", {"part": part})

    def load_arrays(self, name: str, like: Any) -> Any:
        """What `save_arrays` stored under `name`, as a pytree shaped `like`; else `None`."""
        file = self._existing(f"{name}.npz")
        if file is None:
            return None
        shapes, structure = jax.tree.flatten(like)
        try:
            with open_npz(file) as stored:
                leaves = [stored[f"arr_{i}"] for i in range(len(shapes))]
                found = stored["format"].tolist(), [x.shape for x in leaves]
            if found != (FORMAT, [x.shape for x in shapes]):
                raise InputError(f"{file}: unexpected contents")
        except InputError as error:
            raise InputError(
                f"{file}: damaged checkpoint; delete it to compute it again"
            ) from error
        return jax.tree.unflatten(structure, jax.device_put(leaves))

    def save_arrays(self, name: str, tree: Any) -> None:
        if self._folder:
            with atomic_write(self._folder / f"{name}.npz") as stream:
                np.savez(stream, *jax.tree.leaves(tree), format=FORMAT)


def _require_same(file: Path, found: Any, wanted: dict[str, Any]) -> None:
    found = found if isinstance(found, dict) else {}
    for key in wanted:
        if found.get(key) != wanted[key]:
            raise InputError(
                f"{file}: holds a different configuration ({key} is {found.get(key)!r} there and "
                f"{wanted[key]!r} here); choose another output folder"
            )
