import pytest

from dcgc_jax.parallel import room

V1, NONE = "memory.limit_in_bytes", 2**63 - 4096


@pytest.mark.parametrize(
    ("own", "files", "limit"),
    [
        ("0::/", {"memory.max": 1000}, 1000),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 2000, "c/memory.max": 1}, 2000),
        ("5:cpu:/c\n4:memory:/job\n0::/", {f"memory/job/{V1}": 3000, f"memory/{V1}": NONE}, 3000),
        ("4:cpu,memory:/docker/unseen", {f"memory/{V1}": 4000}, 4000),
        ("0::/", {"memory.max": "max"}, None),
        ("damaged", {}, None),
    ],
)
def test_the_lowest_limit_of_the_own_control_groups_counts(
    tmp_path, monkeypatch, own, files, limit
):
    monkeypatch.setattr(room, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(room, "_GROUPS", tmp_path)
    monkeypatch.setattr(room.os, "sysconf", lambda name: 1000)
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert room.available() == (limit or 1000 * 1000)
