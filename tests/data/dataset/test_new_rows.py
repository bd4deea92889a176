"""Later files are read with the training schema, whole or streamed."""

import numpy as np
import pandas as pd
import pytest

from mlrun.core.errors import DataError
from mlrun.data.dataset.new_rows import read_new_rows, stream_new_rows
from tests.data.dataset.tables import population

TRAINING = (
    "size;code;city;day;y\n"
    + "1,5;2;München;25/01/1970;yes\n2.000;3;Oslo;;no\n7;2;NA;03/02/1970;no\n4;3;Oslo;04/02/1970;no\n"
)


HEADER = "size,code,city,day,y\n"
ROW = "1,2,Oslo,1970-02-01,no\n"
FEBRUARY = 31 * 86400


@pytest.fixture
def dataset(load):
    return load(TRAINING, types={"code": "categorical"})


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("size;code;city;day\n1.500;2;Oslo;01/02/1970\n", [1500, 0, 2, FEBRUARY]),
        ("size,code,city,day\n1.500,2.0,OSLO,1970-02-01\n", [1.5, 0, 2, FEBRUARY]),
        ("Export\n\nDAY\textra\t City\tcode\tsize\n01/02/1970\tx\tMu\u0308nchen\t3\t\n", [np.nan, 1, 0, FEBRUARY]),
        ("size,code,city,day\nNA,9,Łódź,02/13/1970\n", [np.nan, 2, 3, FEBRUARY + 12 * 86400]),
        ("size,code,city,day,y\n3,NA,NA,,junk\n", [3, np.nan, 1, np.nan]),
    ],
)
def test_one_row_in_any_dialect(dataset, later, text, values):
    new = later(dataset, text)
    np.testing.assert_array_equal(new.rows.values, [values])
    assert new.rows.features == dataset.rows.features
    assert new.rows.target is None


def test_a_frame_is_matched_to_levels_as_written(load):
    dataset = load("zip,ok,x,y\n00501,TRUE,1,a\n10115,FALSE,5,b\n00501,FALSE,2,b\n")
    frame = pd.DataFrame({"zip": [501.0, np.nan], "ok": [True, False], "x": [1, 2]})
    new = read_new_rows(frame, dataset.schema, dataset.task, labelled=False)
    np.testing.assert_array_equal(new.rows.values, [[0, 1, 1], [np.nan, 0, 2]])


def test_faults_in_a_later_file(dataset, later):
    with pytest.raises(DataError, match=r"no column 'city'\. Did you mean 'cty'"):
        later(dataset, "size,code,cty,day\n1,2,Oslo,\n")
    with pytest.raises(DataError, match="line 3: 'big' in column 'size'") as raised:
        later(dataset, "size,code,city,day\n1,2,Oslo,\nbig,2,Oslo,\n")
    assert "data." not in raised.value.hint
    with pytest.raises(DataError, match="no column 'y'"):
        later(dataset, "size,code,city,day\n1,2,Oslo,\n", labelled=True)
    with pytest.raises(DataError, match="no column 'ref'"):
        later(dataset, "size,code,city,day\n1,2,Oslo,\n", keep=["ref"])


@pytest.mark.parametrize(
    "contents",
    [
        pytest.param(HEADER + ROW + "big,2,Oslo,,no\n", id="word among numbers"),
        pytest.param(HEADER + ROW + "1,2,Oslo,soon,no\n", id="word among dates"),
        pytest.param(HEADER + ROW * 5 + "1,2,Oslo,,no,7,8\n" + ROW * 5, id="ragged line"),
        pytest.param(HEADER + "1,2,Oslo,,no\n3,2,Oslo,,no\n8,2,Oslo,,no\n" * 4 + "48,,Total,,\n", id="totals"),
    ],
)
def test_advice_on_a_later_file_names_no_reading_setting(dataset, later, contents):
    with pytest.raises(DataError) as raised:
        later(dataset, contents, labelled=True)
    assert "correct it in the file" in raised.value.hint


def test_labelled_rows_and_kept_columns(dataset, later):
    text = "ref,size,code,city,day,y\n007,1,2,Oslo,,YES\nb,1,2,Oslo,,\nc,1,2,Oslo,,maybe\nNA,1.50,2,Oslo,,no\n"
    new = later(dataset, text, labelled=True, keep=["Ref", "size"])
    assert (list(new.rows.y), list(new.row_numbers)) == ([1, 0, 0], [0, 2, 3])
    assert list(new.new_class) == ["", "maybe", ""]
    assert {name: cells.to_pylist() for name, cells in new.kept.items()} == {
        "ref": ["007", "c", "NA"],
        "size": ["1", "1", "1.50"],
    }
    assert {finding.code for finding in new.findings} == {"missing-target", "unknown-class"}


def test_weights_groups_and_times_are_taken_where_present(load, later):
    text = "x,w,g,t,y\n1,1,a,5,0\n4,2,b,6,1\n2,3,a,9,1\n"
    dataset = load(text, weight="w", features=["x"], split={"group": "g", "time": "t"})
    rows = later(dataset, text, labelled=True).rows
    assert (list(rows.weight), list(rows.group), list(rows.time)) == ([1, 2, 3], [0, 1, 0], [5, 6, 9])
    assert list(later(dataset, text).rows.time) == [5, 6, 9]
    bare = later(dataset, "x,y\n1,0\n", labelled=True).rows
    assert bare.weight is bare.group is bare.time is None


def test_the_training_layout_carries_over(load, later):
    headerless = load("a,1,5\nb,2,3\na,4,8\n", header=False, target="0")
    for text in ("b,7,9\n", "7,9\n", "0,1,2\nb,7,9\n"):
        assert later(headerless, text).rows.values.tolist() == [[7, 9]]
    np.testing.assert_array_equal(later(headerless, "b,7,\n").rows.values, [[7, np.nan]])
    assert later(headerless, "1,2\n").rows.values.tolist() == [[1, 2]]

    units = "length of it,width of it,what it is\n"
    skipping = load(f"a,b,y\n{units}1,5,p\n2,3,q\n", skip_lines=[2])
    assert len(later(skipping, f"a,b,y\n{units}1,5,p\n").rows) == len(later(skipping, "a,b\n1,5\n").rows) == 1

    cyrillic = load("город,y\nМосква,1\nКазань,0\n".encode("cp1251"), encoding="cp1251")
    for encoding in ("cp1251", "utf-8"):
        assert later(cyrillic, "город\nМосква\n".encode(encoding)).rows.values.tolist() == [[1]]


def test_streaming_equals_reading_whole(load, saved, small_batches):
    dataset, frame = load(population(200, 0)), population(3000, 1).astype({"n": "str"})
    frame.loc[2000, "n"], frame.loc[2500, "n"] = "007", "NA"
    path = saved(frame.to_csv(index=False) + "\nSource: us\n", "new.csv")
    batches = list(stream_new_rows(path, dataset.schema, dataset.task, keep=["n"]))
    whole = read_new_rows(path, dataset.schema, dataset.task, labelled=False)
    assert len(batches) > 10
    np.testing.assert_array_equal(np.vstack([batch.rows.values for batch in batches]), whole.rows.values)
    assert [row for batch in batches for row in batch.row_numbers] == list(range(3000))
    assert [cell for batch in batches for cell in batch.kept["n"].to_pylist()] == list(frame["n"])
    assert [finding for batch in batches for finding in batch.findings] == whole.findings != []


def test_a_stream_cannot_change_its_order_of_day_and_month(dataset, saved, small_batches):
    path = saved("size,code,city,day\n" + "1,2,Oslo,01/02/1970\n" * 1000 + "1,2,Oslo,01/13/1970\n" * 1000, "new.csv")
    with pytest.raises(DataError, match="line 1002"):
        list(stream_new_rows(path, dataset.schema, dataset.task))


@pytest.mark.parametrize("empty", [[0], [0, 1, 700], list(range(100, 2500))])
def test_empty_rows_keep_their_place_among_rows_to_predict(load, saved, later, small_batches, empty):
    frame = pd.DataFrame({"a": np.arange(3000) / 4, "b": np.arange(3000) % 7.0, "y": np.arange(3000) % 2})
    dataset = load(frame)
    frame.loc[empty] = np.nan
    text = frame.to_csv(index=False) + ",,\n" * 2000
    batches = list(stream_new_rows(saved(text, "new.csv"), dataset.schema, dataset.task))
    np.testing.assert_array_equal(np.vstack([batch.rows.values for batch in batches]), frame[["a", "b"]])
    assert {finding.code for batch in batches for finding in batch.findings} == {"empty-rows", "skipped-lines"}
    assert len(later(dataset, text, labelled=True).rows) == 3000 - len(empty)


def test_levels_match_whatever_their_single_quotes(load, later):
    dataset = load("shop,y\n" + "Ann's,1\nthe mill,0\n" * 3)
    new = later(dataset, "shop\nAnn’s\n'the mill'\n'90s\n'til\n")
    np.testing.assert_array_equal(new.rows.values[:, 0], [0, 1, 2, 2])


def test_empty_rows_are_not_scored_in_clustering(load, saved, later):
    text = "a,b\n1.5,2\n,\n3.5,1\n2.5,7\n"
    dataset = load(text, task="clustering", target=None, test_path=saved(text, "test.csv"))
    assert dataset.given_test.sum() == 3
    assert len(later(dataset, text, labelled=True).rows) == 3
    assert len(later(dataset, text).rows) == 4


@pytest.mark.parametrize("name", ["size", "größe", "вес"])
@pytest.mark.parametrize("trained", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_mark_is_read_as_in_training(load, later, name, trained):
    dataset = load(f"{name},y\n1.5,a\n2.5,b\n0.5,a\n".encode(trained), encoding=trained)
    for encoding in (trained, "utf-16", "utf-8"):
        assert later(dataset, f"{name},y\n4.5,a\n".encode(encoding)).rows.values.tolist() == [[4.5]]


@pytest.mark.parametrize(
    ("encoding", "levels"),
    [("latin-1", ("ÀÉÎÕÜ", "éèêë")), ("shift_jis", ("§¶", "±÷")), ("utf-16-le", ("§¶", "±÷"))],
)
def test_the_encoding_named_for_training_is_kept_however_unlike_prose_the_text_is(load, later, encoding, levels):
    contents = ("sign,y\n" + f"{levels[0]},a\n{levels[1]},b\n" * 50).encode(encoding)
    dataset = load(contents, encoding=encoding)
    assert later(dataset, contents).rows.values[:2].tolist() == [[0], [1]]
