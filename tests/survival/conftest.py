import sys
from contextlib import closing

import pytest

from tests.survival.commands import Project

collect_ignore_glob = [] if sys.platform == "linux" else ["*"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(Project(tmp_path)) as project:
        yield project
