import shutil

import pytest

from tests.released.cases import FIXTURES


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Work in a copy of the fixtures."""
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "fixtures"))
