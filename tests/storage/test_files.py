import shutil

import pytest

from dcgc_jax.errors import InputError
from dcgc_jax.storage.files import replace_together, write_text

NAMES = ["a", "inner/b", "stale"]
OLD = {"a": "old", "inner/b": "old", "stale": "old", "notes": "the user's"}


@pytest.fixture
def out(tmp_path):
    for name, text in OLD.items():
        write_text(tmp_path / name, text)
    return tmp_path


def contents(folder):
    assert not list(folder.rglob(".*"))
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def rewrite(out, then=lambda new: None):
    with replace_together(out, NAMES) as new:
        write_text(new / "a", "new")
        write_text(new / "inner/b", "new")
        then(new)


def test_new_files_replace_the_old_and_the_stale(out):
    rewrite(out)
    assert contents(out) == {"a": "new", "inner/b": "new", "notes": "the user's"}


def test_a_failed_write_changes_nothing_and_names_the_real_place(out):
    with pytest.raises(InputError) as error:
        rewrite(out, lambda new: write_text(new / "a" / "below", ""))
    assert str(error.value).startswith(f"{out / 'a' / 'below'}: cannot write")
    assert contents(out) == OLD


@pytest.mark.parametrize("failing", range(5))
def test_a_failed_move_is_undone_and_never_shows_a_mixture(out, monkeypatch, failing):
    move, seen = shutil.move, []

    def fails_once(source, target):
        seen.append({(out / name).read_text() for name in NAMES if (out / name).exists()})
        if len(seen) == failing + 1:
            raise PermissionError(13, "Permission denied")
        move(source, target)

    monkeypatch.setattr(shutil, "move", fails_once)
    with pytest.raises(InputError, match="Permission denied"):
        rewrite(out)
    assert contents(out) == OLD
    assert {"old", "new"} not in seen


def test_a_folder_in_a_files_place_is_not_removed(out):
    (out / "stale").unlink()
    write_text(out / "stale" / "kept", "the user's")
    with pytest.raises(InputError, match="stale: cannot write: it is a folder"):
        rewrite(out)
    assert contents(out)["stale/kept"] == "the user's"
