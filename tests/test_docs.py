"""The code blocks of the README and the docs: Python runs, and commands parse.

A page's Python blocks run in order and share their names. `Prelude` supplies the names that a
reader is assumed to have. A block that is only a signature is compared with the real one.
"""

import ast
import re
import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

import dcgc_jax
from tests.registries import registrations_undone
from tests.released import cases, surface

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
# The only edits to a block: no download, and little training.
SMALLER = {
    r'"cora"': repr(str(cases.FIXTURES / "dataset.npz")),
    r"(?<!splits=\d, )\bruns=1\)": "runs=1, splits=1)",
    r"\bepochs=\d+": "epochs=1",
    r"\bscale=0\.02\b": "scale=0.002",
}
# Pages use these for several things, so no block inherits them from an earlier one.
ALWAYS_FRESH = ("model", "result")


def blocks(page, *languages):
    """Each block's text, after as many empty lines as put it at its place in the page."""
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, m.start(2)) + m[2] for m in found if m[1] in languages]


class Prelude:
    """A method for each name. It may look at the block that asks for it."""

    def __init__(self, block):
        self.block, self.given = block, cases.arrays("small")

    def edge_index(self):
        return np.int64(self.given["edges"])

    def labels(self):
        return np.int64(self.given["labels"])

    def logits(self):
        return np.float32(self.given["own"])

    def train_mask(self):
        return self.given["train"]

    def val_mask(self):
        return self.given["val"]

    def test_mask(self):
        return ~self.train_mask() & ~self.val_mask()

    def graph(self):
        return dcgc_jax.make_graph(*self.edge_index(), n_node=120)

    def grown_graph(self):
        return np.c_[self.edge_index(), [0, 120], [120, 0]]

    def new_logits(self):
        return np.r_[self.logits(), self.logits()[:1]]

    def calibrate(self):
        return dcgc_jax.calibrate

    def result(self):
        known = {"logits": self.logits(), "train_mask": self.train_mask()}
        return dcgc_jax.calibrate(self.edge_index(), self.labels(), self.val_mask(), **known)

    def fit(self):
        return lambda key, problem: problem.logits.std()

    def apply(self):
        return lambda state, problem: problem.logits / state

    def data(self):
        geometric, torch = pytest.importorskip("torch_geometric"), pytest.importorskip("torch")
        arrays = {"x": self.logits(), "edge_index": self.edge_index(), "y": self.labels()}
        arrays |= {"train_mask": self.train_mask(), "val_mask": self.val_mask()}
        return geometric.data.Data(**{name: torch.tensor(x) for name, x in arrays.items()})

    def model(self):
        """A PyG module beside `data`, and otherwise a JAX function."""
        if not re.search(r"\bdata\b", self.block):
            return cases.one_layer(self.logits(), *self.edge_index())
        geometric, torch = pytest.importorskip("torch_geometric"), pytest.importorskip("torch")
        torch.manual_seed(0)
        module = geometric.nn.GCN(3, 4, 1, 3)
        if "forward=" in self.block:
            module.register_forward_hook(lambda module, inputs, logits: (logits, None))
        return module


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """A folder with a user's tables, an empty cache and no network."""
    monkeypatch.chdir(shutil.copytree(cases.FIXTURES / "tables", tmp_path / "work"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"needs {host}"))
    with registrations_undone():
        yield


def check_signature(block):
    name, namespace = block.split("(")[0].strip(), {}
    exec(f"from __future__ import annotations\ndef {block.strip()}: ...", namespace)
    assert surface.parameters(namespace[name]) == surface.parameters(getattr(dcgc_jax, name))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_blocks_run(page, reader):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        if re.fullmatch(r"\s*\w+\(.*\) -> [\w.]+\s*", block, re.DOTALL):
            check_signature(block)
            continue
        for pattern, smaller in SMALLER.items():
            block = re.sub(pattern, lambda _, smaller=smaller: smaller, block)
        tree = ast.parse(block)
        used = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        needed = {n.id for n in used} - {n.id for n in used if isinstance(n.ctx, ast.Store)}
        for name in needed & vars(Prelude).keys():
            if name in ALWAYS_FRESH or name not in namespace:
                namespace[name] = getattr(Prelude(block), name)()
        exec(compile(tree, ROOT / page, "exec"), namespace)


# Bash expands a block's loops and functions. With no PATH and `-r`, it can start no program.
_ECHOES = r"""
dcgc() { printf '%s\t' dcgc "$@"; echo; }
python() { printf '%s\t' "$@"; echo; }
taskset() { shift 2; "$@"; }
python3() { :; }; pip() { :; }
"""


def commands(block, folder):
    if not (bash := shutil.which("bash")):
        pytest.skip("bash is absent")
    script = re.sub(r"\[(--.*?)\]", r"\1", block.replace(".venv/bin/", ""))
    options = {"cwd": folder, "env": {"PATH": str(folder)}, "encoding": "utf-8"}
    done = subprocess.run([bash, "-rc", _ECHOES + script], capture_output=True, **options)
    lines = (line.split("\t")[:-1] for line in done.stdout.splitlines())
    return [words for words in lines if words and re.fullmatch(r"dcgc|experiments/.*", words[0])]


def with_commands(page):
    pattern = r"(^|\{ .*; )dcgc \w|python experiments/"
    return [block for block in blocks(page, "sh", "bash", "") if re.search(pattern, block, re.M)]


@pytest.mark.parametrize("page", [page for page in PAGES if with_commands(page)])
def test_commands_parse(page, tmp_path):
    for block in with_commands(page):
        found = commands(block, tmp_path)
        assert found, block.strip()
        for program, *args in found:
            if program == "dcgc":
                parser = surface.dcgc_parser(args.pop(0))
            else:
                if program.endswith("speed_kernels.py"):
                    pytest.importorskip("torch_geometric")
                parser = surface.script_parser(ROOT / program)
            parser.make_context(program, args)  # raises on an unknown, missing or ill-typed option


@pytest.mark.parametrize("page", [*PAGES, "experiments/README.md"])
def test_links_lead_somewhere(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", text):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
