"""The cache's folder: what it gives back, what it survives, and what it deletes."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator

from mlrun.core import versions
from mlrun.core.digest import UnknownContent, digest
from mlrun.store.cache import FolderCache, clear_folder

FOLDER = Path("runs/.cache")


class Foreign(BaseEstimator):
    pass


@pytest.fixture
def cache():
    return FolderCache(FOLDER, 100_000)


def files():
    return sorted(FOLDER.glob("*.value"))


@pytest.mark.parametrize("value", [np.arange(3.0), bytes(range(3))])
def test_a_file_with_any_byte_flipped_or_cut_off_is_absent(cache, value):
    cache.put("key", value)
    [path] = files()
    whole = path.read_bytes()
    for position in range(len(whole)):
        flipped = bytearray(whole)
        flipped[position] ^= 1
        for damaged in (flipped, whole[:position]):
            path.write_bytes(damaged)
            assert cache.get("key") is None
    path.write_bytes(whole)
    assert list(cache.get("key")) == [0, 1, 2]


def test_a_file_does_not_answer_for_another_key(cache):
    cache.put("a", 1)
    cache.put("b", 2)
    first, second = files()
    shutil.copy(first, second)
    assert (cache.get("a"), cache.get("b")) in [(1, None), (None, 2)]


def test_a_type_that_needs_trust_is_not_loaded(cache):
    cache.put("key", Foreign())
    assert files()
    assert cache.get("key") is None


def test_what_was_used_longest_ago_goes_first_and_other_files_stay(cache):
    values = np.zeros(2000)
    for age, key in enumerate("abcd"):
        before = set(files())
        cache.put(key, values)
        [path] = set(files()) - before
        os.utime(path, (age, age))
    (FOLDER / "notes.txt").write_bytes(bytes(200_000))
    cache.get("a")
    cache.put("e", values)
    assert [key for key in "abcde" if cache.get(key) is not None] == ["a", "c", "d", "e"]
    assert clear_folder(FOLDER) == 4 * 20_480
    assert sorted(path.name for path in FOLDER.iterdir()) == [".gitignore", "notes.txt"]


def test_a_value_is_kept_only_if_it_is_worth_its_size():
    cache = FolderCache(FOLDER, 20_000_000)
    cache.put("quick", np.zeros(300_000), seconds=0.001)
    cache.put("slow", np.zeros(300_000), seconds=1)
    cache.put("huge", np.zeros(700_000), seconds=100)
    assert [key for key in ("quick", "slow", "huge") if cache.get(key) is not None] == ["slow"]


def test_the_last_of_the_disk_is_left_to_the_run(cache, monkeypatch):
    nearly_full = shutil.disk_usage(".")._replace(free=100_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    cache.put("key", 1)
    assert not files()


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_only_its_owner_can_read_a_value(cache):
    cache.put("key", 1)
    [path] = files()
    assert path.stat().st_mode & 0o777 == 0o600


def test_commands_that_write_evict_and_delete_at_once_read_only_right_values():
    def work(seed):
        cache = FolderCache(FOLDER, 40_000)
        for number in np.random.default_rng(seed).integers(20, size=100).tolist():
            assert cache.remembered(lambda number=number: [number] * number, number) == [number] * number
            if number == seed:
                shutil.rmtree(FOLDER, ignore_errors=True)
        cache.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_ignores_it(cache):
    cache.put("key", 1)
    subprocess.run(["git", "init", "--quiet"], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_other_code_or_other_libraries_find_nothing(tmp_path, monkeypatch):
    def source(text):
        (tmp_path / "module.py").write_text(text)
        os.utime(tmp_path / "module.py", (0, 0))

    def read():
        return FolderCache(FOLDER, 100_000).get("key")

    monkeypatch.setattr(versions, "_PACKAGE_FOLDER", tmp_path)
    source("x = 1")
    FolderCache(FOLDER, 100_000).put("key", 1)
    source("x = 2")
    assert read() is None
    source("x = 1")
    assert read() == 1
    # A process that began before an edit may hold either code.
    os.utime(tmp_path / "module.py", (versions._IMPORTED_AT + 0.001,) * 2)
    assert read() is None
    source("x = 1")
    monkeypatch.setattr(versions, "library_versions", lambda: {"python": sys.version})
    assert read() is None


def test_digests_differ_exactly_where_the_content_does():
    table = np.arange(6.0).reshape(2, 3)
    texts = [np.array(words, dtype=object) for words in (["ab", "c"], ["a", "bc"])]
    values = [1, 1.0, True, "1", b"1", None, [1], [[1]], {1: 1}, ["a", "b"], ["a;b"], *texts]
    values += [table, table.T, table.reshape(3, 2), table.view(np.int64)]
    assert len(set(map(digest, values))) == len(values)
    assert digest(np.asfortranarray(table)) == digest(table)
    with pytest.raises(UnknownContent):
        digest([Foreign()])
