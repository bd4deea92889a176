"""The program of a worker process."""

import pickle
import subprocess
import sys

# Runs a worker, and reports on the moment at which it starts the thread that waits for tasks.
WATCHED_WORKER = """
import os, pathlib, sys, threading
from mlrun.engine.exec.worker import serve

def report(thread):
    is_stdin_free = os.path.samestat(os.fstat(0), os.stat(os.devnull))
    pathlib.Path("report").write_text(f"{'scipy.linalg' in sys.modules} {is_stdin_free}")
    os._exit(0)

threading.Thread.start = report
serve()
"""


def test_no_library_loads_while_a_thread_reads_stdin(tmp_path):
    """That is a deadlock on Windows. SciPy is loaded first, and for later libraries the pipe is not stdin."""
    subprocess.run([sys.executable, "-c", WATCHED_WORKER], input=pickle.dumps("a runner"), check=True, timeout=300)
    assert (tmp_path / "report").read_text() == "True True"
