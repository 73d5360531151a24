"""Descriptions of names, signatures and flags, and whether a later one still serves old callers."""

import ast
import contextlib
import dataclasses
import inspect
import pkgutil
import re
import runpy
import sys
from unittest import mock

from typer.core import TyperCommand, TyperGroup

REQUIRED = "<required>"
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def _default(value):
    if value is inspect.Parameter.empty:
        return REQUIRED
    return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value))


def parameters(function):
    """[name, kind, default] for each parameter."""
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, _default(p.default)] for p in found]


def _members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("dcgc_jax")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    members = {}
    for name in sorted(n for n in names if n == "__call__" or not n.startswith("_")):
        member = getattr(cls, name, None)
        is_field = name in getattr(cls, "__dataclass_fields__", ())
        members[name] = parameters(member) if inspect.isroutine(member) and not is_field else None
    return members


def describe(value):
    """What callers can rely on, as plain values."""
    if inspect.isclass(value) and value.__module__.startswith("dcgc_jax"):
        found = {"members": _members(value)}
        found["bases"] = [b.__name__ for b in value.__mro__ if b.__module__ == "builtins"]
        if dataclasses.is_dataclass(value) or issubclass(value, tuple):
            call = parameters(value)
            # A class with private fields is made by the library alone.
            if not any(name.startswith("_") for name, *_ in call):
                found["parameters"] = call
        return found
    if callable(value) and str(getattr(value, "__module__", "")).startswith("dcgc_jax"):
        return {"parameters": parameters(value)}
    if isinstance(value, dict | tuple | list) and all(isinstance(x, str) for x in value):
        return {"holds": list(value)}
    return {}


def signature_breaks(old, new):
    """Why a call that fitted the `old` parameters could fail, or mean something else, now."""
    places = {name: (at, kind, default) for at, (name, kind, default) in enumerate(new)}
    for at, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            if kind not in (k for _, k, _ in new):
                yield f"*{name} is gone"
        elif name not in places:
            yield f"{name} is gone"
        else:
            now_at, now_kind, now_default = places[name]
            if now_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
                yield f"{name} became {now_kind}"
            elif kind in _POSITIONAL and now_at != at:
                yield f"{name} moved from place {at} to {now_at}"
            if default not in (REQUIRED, now_default):
                yield f"{name}'s default went from {default} to {now_default}"
    for name, kind, default in new:
        if default == REQUIRED and not kind.startswith("VAR_") and name not in (p[0] for p in old):
            yield f"{name} is new and has no default"


def breaks(old, value):
    """How `value` fails callers who relied on the description `old`."""
    if "parameters" in old:
        yield from signature_breaks(old["parameters"], parameters(value))
    yield from (f"{x!r} is gone" for x in old.get("holds", ()) if x not in value)
    for base in old.get("bases", ()):
        if base not in (b.__name__ for b in value.__mro__):
            yield f"no longer a {base}"
    for name, call in old.get("members", {}).items():
        if not hasattr(value, name) and name not in _members(value):
            yield f".{name} is gone"
        elif call is not None:
            now = parameters(getattr(value, name))
            yield from (f".{name}: {why}" for why in signature_breaks(call, now))


def parser_of(start):
    """The command-line parser that `start()` would run."""
    found = []
    with contextlib.ExitStack() as stack:
        for cls in (TyperGroup, TyperCommand):
            stack.enter_context(mock.patch.object(cls, "main", lambda x, *_, **__: found.append(x)))
        stack.enter_context(contextlib.suppress(SystemExit))
        start()
    return found[0]


def dcgc_parser(command=None):
    from dcgc_jax.cli import main

    root = parser_of(lambda: main(["--help"]))
    return root if command is None else root.get_command(root.context_class(root), command)


def script_parser(path):
    """As Python would start it: with the real file's folder first on the path."""
    with mock.patch.object(sys, "path", [str(path.resolve().parent), *sys.path]):
        return parser_of(lambda: runpy.run_path(str(path), run_name="__main__"))


def flags(parser):
    """Each flag's default; positional arguments go by their number."""
    found, places = {}, iter(range(len(parser.params)))
    for p in parser.params:
        names = [*p.opts, *p.secondary_opts] if p.opts[0].startswith("-") else [str(next(places))]
        found |= dict.fromkeys(names, REQUIRED if p.required else repr(p.default))
    return found


def _names(release, text):
    for file in sorted((release / "dcgc_jax").rglob("*.py")):
        if "__all__" in file.read_text():
            module = ".".join(file.relative_to(release).with_suffix("").parts)
            module = module.removesuffix(".__init__")
            yield from (f"{module}:{name}" for name in pkgutil.resolve_name(module).__all__)
    for line in re.findall(r"from dcgc_jax\S* import .*", text):
        [node] = ast.parse(line).body
        yield from (f"{node.module}:{alias.name}" for alias in node.names)
    for name in re.findall(r"dcgc_jax(?:\.\w+)+", text):
        is_module = inspect.ismodule(pkgutil.resolve_name(name))
        yield name if is_module else ":".join(name.rsplit(".", 1))
    yield "dcgc_jax.models.layers"  # named by its path


def snapshot(release):
    """All that the checkout `release` promises. `dcgc_jax` must be imported from it."""
    from dcgc_jax.benchmark import model_names, task_names
    from dcgc_jax.calibrators import method_names

    pages = [release / "README.md", *release.glob("docs/*.md"), *release.glob("docs/examples/*.py")]
    text = "\n".join(page.read_text() for page in pages)
    found = {n: describe(pkgutil.resolve_name(n)) for n in sorted(set(_names(release, text)))}
    for listing in (method_names, model_names, task_names):
        found[f"{listing.__name__}()"] = [name for name in listing() if "own-" not in name]
    found["dcgc"] = flags(dcgc_parser())
    found |= {f"dcgc {name}": flags(dcgc_parser(name)) for name in dcgc_parser().commands}
    for file in sorted((release / "experiments").glob("*.*")):
        if re.search(rf"[/`]{re.escape(file.name)}", text):
            own = flags(script_parser(file)) if file.suffix == ".py" else {}
            found[f"experiments/{file.name}"] = [f for f in own if re.search(rf"{f}\b(?!-)", text)]
    return found
