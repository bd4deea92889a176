"""The rules that every command shares, seen from outside the process through a command made for the test."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCH = "from mlrun.cli import commands, main; commands.__path__.append('.'); main.main()"
COMMAND = """
import os, sys, threading, time, warnings
from mlrun.cli.app import command
from mlrun.cli.output import Output
from mlrun.core.errors import *
from mlrun.core.findings import Finding
from mlrun.results.run import *

@command("mlrun probe")
def probe(invocation):
    "A command for tests."
    parts = {{}}
    {body}
    result = Evaluation(run="r", task="regression", scored="rows", rows=1, metrics={{}}, **parts)
    return Output(result, lambda console, result: console.print("shown ± é"))
"""
LIBRARY_OUTPUT = "print('a'); print('b', file=sys.stderr); os.write(1, b'c'); os.write(2, b'd'); warnings.warn('e')"
FAILED_GATE = "parts['gates'] = [GateResult(metric='r2', passed=False, value=None)]"
WARNING = "parts['findings'] = [Finding(code='odd', level='warning', message='Odd.')]"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")


@pytest.fixture
def start(tmp_path):
    def start(body, *flags, stdout=subprocess.PIPE, **environment):
        (tmp_path / "probe.py").write_text(COMMAND.format(body=body), encoding="utf-8")
        return subprocess.Popen(
            [sys.executable, "-c", LAUNCH, "probe", *flags],
            cwd=tmp_path,
            env={**os.environ, "PYTHONIOENCODING": "utf-8", "PYTHONDONTWRITEBYTECODE": "1", **environment},
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    return start


def finish(process):
    out, err = process.communicate(timeout=60)
    return process.returncode, out, err


def test_library_output_reaches_neither_stream_and_notes_go_to_stderr(start):
    body = f"{LIBRARY_OUTPUT}; invocation.progress.note('Using a.yaml')"
    assert finish(start(body, FORCE_COLOR="1")) == (0, "shown ± é\n", "Using a.yaml\n")
    status, out, err = finish(start(body, "--json", "--quiet"))
    assert (status, json.loads(out)["format"], err) == (0, 1, "")


def test_a_terminal_without_unicode(start):
    assert finish(start("", PYTHONIOENCODING="ascii")) == (0, "shown +/- \\xe9\n", "")


@pytest.mark.parametrize(
    ("body", "flags", "status"), [(FAILED_GATE, [], 1), (WARNING, [], 0), (WARNING, ["--strict"], 1)]
)
def test_gates_and_strict(start, body, flags, status):
    assert finish(start(body, *flags))[:2] == (status, "shown ± é\n")


@pytest.mark.parametrize(
    ("body", "status", "code", "words"),
    [
        ("raise DataError('Bad \\x1b[2J[/x].')", 2, "data", "Bad \\x1b[2J[/x]."),
        ("raise RunError('All failed.')", 3, "run-failed", "All failed."),
        ("1 / 0", 3, "crash", "--debug"),
        ("raise EOFError", 3, "crash", "EOFError"),
        ("sys.exit(0)", 3, "crash", "SystemExit"),
        ("raise OSError(28, 'No space left on device', 'runs/a')", 3, "run-failed", "runs/a: No space left"),
        ("open('no/such/folder', 'w')", 2, "usage", "no/such/folder"),
    ],
)
def test_failures(start, body, status, code, words):
    actual, out, err = finish(start(body, "--json"))
    assert (actual, json.loads(out)["error"]["code"]) == (status, code)
    assert words in err
    assert "Traceback" not in err


def test_debug_shows_the_traceback_and_the_library_output_on_stderr(start):
    status, out, err = finish(start("os.write(1, b'native'); 1 / 0", "--debug"))
    assert (status, out) == (3, "")
    assert "native" in err
    assert "Traceback" in err


@posix_only
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_it_while_a_thread_still_works(start, sent, status):
    body = "threading.Thread(target=time.sleep, args=[600]).start(); invocation.progress.note('ready'); time.sleep(600)"
    process = start(body, "--json")
    assert process.stderr.readline() == "ready\n"
    process.send_signal(sent)
    actual, out, _ = finish(process)
    assert (actual, json.loads(out)["error"]["code"]) == (status, "interrupted")


@posix_only
def test_a_reader_that_left_does_not_hide_a_failed_gate(start):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(FAILED_GATE, stdout=writer)
    os.close(writer)
    assert finish(process) == (1, None, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_stdout_on_a_full_disk(start):
    with Path("/dev/full").open("w") as full:
        status, _, err = finish(start("", "--json", stdout=full))
    assert status == 3
    assert "No space left" in err
