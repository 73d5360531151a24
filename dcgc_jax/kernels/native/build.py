"""How setuptools compiles the library during an install. Nothing imports this at run time."""

from importlib.util import find_spec
from pathlib import Path

from setuptools import Extension
from setuptools.command.build_ext import build_ext


class BuildKernels(build_ext):
    """Adds the headers of XLA's foreign-function interface, which jaxlib ships."""

    def build_extension(self, extension: Extension) -> None:
        if (jaxlib := find_spec("jaxlib")) and jaxlib.origin:
            extension.include_dirs.append(str(Path(jaxlib.origin).with_name("include")))
        self.force = True  # setuptools would keep an earlier build if only a header has changed
        super().build_extension(extension)
