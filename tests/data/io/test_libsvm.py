"""The sparse text format of LIBSVM and SVMlight."""

import gzip

import pytest

from mlrun.config.settings import Config, Data
from mlrun.core.errors import DataError
from mlrun.data.dataset.loading import load_dataset
from mlrun.data.dataset.new_rows import read_new_rows
from mlrun.data.io import libsvm

ROWS = "# made up\n-1 1:0.5 3:2\n+1 2:1e-1 2000000000:4 # a remark\n-1\n"


def columns(table):
    return {column.name: list(column.values) for column in table.columns}


@pytest.mark.parametrize("name", ["a.libsvm", "a.txt", "a1a", "a.svm.gz"])
def test_it_is_known_by_its_extension_or_its_content(read, name):
    table = read(gzip.compress(ROWS.encode()) if name.endswith(".gz") else ROWS, name)
    assert columns(table) == {
        "0": [-1, 1, -1],
        "1": [0.5, 0, 0],
        "2": [0, 0.1, 0],
        "3": [2, 0, 0],
        "2000000000": [0, 4, 0],
    }


def test_the_index_zero_and_query_ids_are_kept(read):
    table = read("3 qid:7 0:5\n4 qid:8 1:6\n", "a.svm")
    assert columns(table) == {"0": [3, 4], "qid": [0, 1], "0.1": [5, 0], "1": [0, 6]}


def test_a_delimited_file_with_times_is_not_taken_for_it(read):
    assert read("7 10:30\n8 11:45\n9 12:15\n", "a.txt", header=False, types={"1": "categorical"}).names == ["0", "1"]


def test_a_later_file_may_have_fewer_or_more_indices(saved):
    dataset = load_dataset(Config(data=Data(path=saved("1.5 0:1 1:2\n2.5 2:3\n0.5 1:1\n", "a.svm"), target="0")))
    new = read_new_rows(saved("0 1:7 9:1\n", "new.txt"), dataset.schema, dataset.task, labelled=False)
    assert new.rows.values.tolist() == [[0, 7, 0]]


@pytest.mark.parametrize("line", ["1 3:1 2:1", "1 2:x", "1,2 1:1", "1 2", "1:1 2:1", "1 -1:2"])
def test_a_malformed_line_is_named(read, line):
    with pytest.raises(DataError, match=r"line 2.*not valid libsvm"):
        read(f"1 1:1\n{line}\n", "a.libsvm")


def test_a_table_of_nearly_all_zeros_is_refused_when_large(read, monkeypatch):
    monkeypatch.setattr(libsvm, "_SMALL_TABLE_CELLS", 1000)
    with pytest.raises(DataError, match="200 rows of 200 features"):
        read("".join(f"1 {index + 1}:1\n" for index in range(200)), "a.libsvm")


def test_a_later_file_that_counts_from_zero_is_refused(saved):
    dataset = load_dataset(Config(data=Data(path=saved("1.5 1:1 2:2\n2.5 2:3\n0.5 1:4\n", "a.svm"), target="0")))
    with pytest.raises(DataError, match="count from 0"):
        read_new_rows(saved("0 0:7 1:1\n", "new.svm"), dataset.schema, dataset.task, labelled=False)
