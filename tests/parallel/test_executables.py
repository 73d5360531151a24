import jax
import pytest

from dcgc_jax.parallel import executables, run_batch


@pytest.mark.parametrize(("maps", "cleared"), [(60, 0), (80, 1), (None, 0)])
def test_a_batch_first_clears_the_caches_if_maps_run_out(tmp_path, monkeypatch, maps, cleared):
    calls = []
    (tmp_path / "limit").write_text("100\n")
    if maps:
        (tmp_path / "maps").write_text("a map\n" * maps)
    monkeypatch.setattr(executables, "_MAPS", tmp_path / "maps")
    monkeypatch.setattr(executables, "_LIMIT", tmp_path / "limit")
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(1))
    assert run_batch(abs, [(-2.0,)], "map")[0] == [2]
    assert len(calls) == cleared
