"""A file is whole or absent, takes over from the one that it replaces, and leaves no litter."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mlrun.core.errors import RunError, UsageError
from mlrun.core.whole_files import check_place, whole_file

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and pipes")

OUT = Path("out.txt")
WRITE_SLOWLY = """
from pathlib import Path
from mlrun.core.whole_files import whole_file
with whole_file(Path("slow.txt")) as file:
    file.write(b"slow")
    print("writing", flush=True)
    input()
"""


def write(path, content=b"new"):
    with whole_file(Path(path)) as file:
        file.write(content)


def names():
    return sorted(path.name for path in Path().iterdir())


@pytest.fixture
def slow_writer():
    command = [sys.executable, "-c", WRITE_SLOWLY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "writing\n"
        yield process


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_the_mode_is_kept(mode):
    OUT.touch()
    OUT.chmod(mode)
    write(OUT)
    assert (OUT.read_text(), OUT.stat().st_mode & 0o777) == ("new", mode)


def test_a_new_file_has_the_usual_mode_and_may_have_the_longest_name():
    OUT.touch()
    write("x" * 255)
    assert Path("x" * 255).stat().st_mode == OUT.stat().st_mode


def test_a_link_stays_and_its_target_is_written():
    OUT.symlink_to("elsewhere/target.txt")
    for content in (b"first", b"second"):
        write(OUT, content)
        assert OUT.is_symlink() and Path("elsewhere/target.txt").read_bytes() == content


def test_a_link_to_itself_is_refused():
    OUT.symlink_to(OUT)
    with pytest.raises(UsageError, match="Cannot write"):
        check_place(OUT)


def test_a_full_disk_leaves_the_earlier_file():
    OUT.write_text("earlier")
    with pytest.raises(RunError, match="disk space"), whole_file(OUT) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert (names(), OUT.read_text()) == ([OUT.name], "earlier")


def test_a_pipe_is_written_to_and_stays():
    os.mkfifo(OUT)
    with ThreadPoolExecutor(1) as reading:
        received = reading.submit(OUT.read_text)
        write(OUT)
        assert received.result() == "new"
    assert OUT.is_fifo()


def test_a_descriptor_that_leads_to_a_log_adds_to_it():
    OUT.write_text("log\n")
    with OUT.open("a") as log:
        write(f"/dev/fd/{log.fileno()}")
    assert OUT.read_text() == "log\nnew"


def test_the_next_write_clears_what_a_killed_command_left(slow_writer):
    slow_writer.kill()
    slow_writer.wait()
    assert len(names()) == 1
    Path(".out.txt.0123abcd.partial").write_text("left by 0.2.0")
    Path(".mine.partial").write_text("the user's")
    write(OUT)
    assert names() == [".mine.partial", OUT.name]


def test_a_command_that_is_still_writing_is_not_disturbed(slow_writer):
    write("slow.txt")
    slow_writer.communicate("\n")
    assert (slow_writer.returncode, names(), Path("slow.txt").read_text()) == (0, ["slow.txt"], "slow")


def test_a_scratch_folder_that_is_not_locked_yet_is_cleared_only_when_it_is_old():
    for name in ("new", "old"):
        Path(f".mlrun-{name}.partial").mkdir()
    os.utime(".mlrun-old.partial", (0, 0))
    write(OUT)
    assert names() == [".mlrun-new.partial", OUT.name]
