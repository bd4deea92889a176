"""The name of a run's folder, and the lock on it."""

import subprocess
import sys
from pathlib import Path

import pytest

from mlrun.core.errors import StoredRunError, UsageError
from mlrun.store.run_writer import RunWriter, folder_name
from mlrun.store.stored_run import Manifest

FOLDER = Path("run")
MANIFEST = Manifest(name="run", command="tune", started_at=0)
HOLD_THE_FOLDER = """
from pathlib import Path
from mlrun.store.run_writer import Manifest, RunWriter
writer = RunWriter.create(Path("run"), Manifest(name="run", command="tune", started_at=0))
print("holding", flush=True)
input()
"""


@pytest.mark.parametrize(("encoding", "folder"), [("utf-8", "zoë_s_run"), ("ascii", "zo_s_run")])
def test_a_folder_is_named_in_what_the_locale_can_write(monkeypatch, encoding, folder):
    monkeypatch.setattr(sys, "getfilesystemencoding", lambda: encoding)
    assert folder_name("zoë's run") == folder


def test_a_folder_has_one_writer_until_it_closes():
    first = RunWriter.create(FOLDER, MANIFEST)
    with pytest.raises(UsageError, match="not empty"):
        RunWriter.create(FOLDER, MANIFEST)
    with pytest.raises(StoredRunError, match="Another command"):
        RunWriter.reopen(FOLDER, MANIFEST)
    first.close()
    RunWriter.reopen(FOLDER, MANIFEST).close()


def test_a_killed_process_frees_its_folder():
    command = [sys.executable, "-c", HOLD_THE_FOLDER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "holding\n"
        with pytest.raises(StoredRunError, match="Another command"):
            RunWriter.reopen(FOLDER, MANIFEST)
        holder.kill()
    RunWriter.reopen(FOLDER, MANIFEST).close()
