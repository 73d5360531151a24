import json
from dataclasses import replace

import pytest

from dcgc_jax import InputError
from dcgc_jax.sweep import load_results
from dcgc_jax.sweep.progress import Stages
from tests import tiny_sweep as tiny


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_stopped_sweep_resumes_to_the_same_numbers(tmp_path, monkeypatch):
    expected, started, run = tiny.reference()["runs"], [], Stages.run

    def stops_once(self, label, *args):
        started.append(label)
        if label == "dcgc+vs" and started.count(label) == 1:
            raise KeyboardInterrupt
        return run(self, label, *args)

    monkeypatch.setattr(Stages, "run", stops_once)
    with pytest.raises(KeyboardInterrupt):
        tiny.sweep(out=tmp_path)
    assert not (tmp_path / "results.json").exists()
    results = tiny.sweep(out=tmp_path)
    assert results["runs"] == expected
    assert (started.count("backbone training"), started.count("ts")) == (1, 1)
    assert load_results(tmp_path) == results

    started.clear()
    assert tiny.sweep(out=tmp_path) == results
    assert not started


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("change", [{"seed": 1}, {"runs": 3}, {"recipe_options": {"epochs": 31}}])
def test_another_configuration_is_refused_and_nothing_is_lost(tmp_path, change, finished):
    tiny.sweep(methods="ts", out=tmp_path)
    if not finished:
        (tmp_path / "results.json").unlink()
    before = contents(tmp_path)
    with pytest.raises(InputError, match=rf"different configuration \({next(iter(change))}"):
        tiny.sweep(methods="ts", out=tmp_path, **change)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("pattern", ["*-backbone.npz", "*-fair.json"])
def test_a_cut_off_checkpoint_is_named(tmp_path, pattern):
    tiny.sweep(methods="ts", out=tmp_path)
    (part,), (file,) = (list(tmp_path.rglob(p)) for p in ("*-fair.json", pattern))
    cut = file.read_bytes()[:100]
    part.unlink()
    file.write_bytes(cut)
    with pytest.raises(InputError, match=f"{file.name}: .*damaged.*delete it"):
        tiny.sweep(methods="ts", out=tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "format 2"), ({"kind": "x"}, "not 'sweep'"), ({"runs": [{}]}, r"runs\[0\]")],
)
def test_other_results_files_are_refused(tmp_path, change, message):
    (tmp_path / "results.json").write_text(json.dumps(tiny.reference() | change))
    with pytest.raises(InputError, match=message):
        load_results(tmp_path)


def test_a_changed_stored_split_is_refused(tmp_path):
    splits, options = tiny.splits(), {"stored_split": True, "methods": "ts", "out": tmp_path}
    tiny.sweep(replace(tiny.data(), stored_splits=splits), **options)
    swapped = splits._replace(train=splits.val, val=splits.train)
    with pytest.raises(InputError, match="split_fingerprints"):
        tiny.sweep(replace(tiny.data(), stored_splits=swapped), **options)
