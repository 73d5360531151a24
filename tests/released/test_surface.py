"""Every released name, signature and flag still serves the programs written against it."""

import json
import pkgutil

import pytest

from dcgc_jax.benchmark import model_names, task_names
from dcgc_jax.calibrators import method_names
from tests.released import surface
from tests.released.cases import FIXTURES

RELEASED = json.loads((FIXTURES / "surface.json").read_text(encoding="utf-8"))
ROOT = FIXTURES.parents[2]


def starting(*prefixes):
    return [key for key in RELEASED if key.startswith(prefixes)]


@pytest.mark.parametrize("module", sorted({key.split(":")[0] for key in starting("dcgc_jax")}))
def test_names(module):
    if module == "dcgc_jax.interop.pyg":
        pytest.importorskip("torch_geometric")
    found, broken = pkgutil.resolve_name(module), []
    for key in starting(f"{module}:"):
        if hasattr(found, name := key.split(":")[1]):
            broken += [f"{key}: {x}" for x in surface.breaks(RELEASED[key], getattr(found, name))]
        else:
            broken.append(f"{key} is gone")
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("listing", [method_names, model_names, task_names])
def test_choices(listing):
    assert set(listing()) >= set(RELEASED[f"{listing.__name__}()"])


@pytest.mark.parametrize("command", ["dcgc", *starting("dcgc ")])
def test_flags(command):
    old, new = RELEASED[command], surface.flags(surface.dcgc_parser(*command.split()[1:]))
    for flag, default in old.items():
        assert default in (new[flag], surface.REQUIRED), flag
    assert surface.REQUIRED not in (new[flag] for flag in new.keys() - old.keys())


@pytest.mark.parametrize("file", starting("experiments/"))
def test_experiments(file):
    assert (ROOT / file).is_file()
    if file.endswith("speed_kernels.py"):
        pytest.importorskip("torch_geometric")
    if file.endswith(".py"):
        assert surface.flags(surface.script_parser(ROOT / file)).keys() >= set(RELEASED[file])


@pytest.mark.parametrize(
    ("new", "why"),
    [
        (lambda a, b=1, new=0, *, c=2, other=0: None, None),
        (lambda a=0, b=1, c=2: None, None),
        (lambda a, *, c=2: None, "b is gone"),
        (lambda a, new=0, b=1, *, c=2: None, "b moved from place 1 to 2"),
        (lambda a, *, b=1, c=2: None, "b became KEYWORD_ONLY"),
        (lambda a, b=1, *, c=3: None, "c's default went from 2 to 3"),
        (lambda a, b=1, *, c=2, new: None, "new is new and has no default"),
    ],
)
def test_growth_is_told_from_a_break(new, why):
    old = {"parameters": surface.parameters(lambda a, b=1, *, c=2: None)}
    assert list(surface.breaks(old, new)) == [why] * (why is not None)
