"""Tables among prose, comments and rules, and text files that are in another format."""

import pytest

from mlrun.core.errors import DataError
from mlrun.data.dataset.new_rows import read_new_rows

NAMES = ["size", "age", "y"]
ROWS = [[number * 1.5, number * 7 % 11, number * 3 % 17 + 0.25] for number in range(30)]
HEADER = "size age y\n"
BODY = "".join(" ".join(map(str, row)) + "\n" for row in ROWS)
PROSE = "".join("Notes" + " word" * (3 + number % 5) + "\n" for number in range(20))


def assert_is_the_table(table, names=NAMES):
    assert table.names == names
    assert [list(row) for row in zip(*(table[name].values for name in names), strict=True)] == ROWS


def test_a_table_below_prose_stops_with_the_keys_that_read_it(read):
    text = PROSE + HEADER + BODY
    with pytest.raises(DataError, match=r"data\.delimiter: space.*data\.header: 21\."):
        read(text)
    assert_is_the_table(read(text, delimiter="space", header=21))


@pytest.mark.parametrize("repeats", [1, 20])
def test_detection_begins_at_the_header(read, repeats):
    assert_is_the_table(read(PROSE * repeats + HEADER + BODY, header=20 * repeats + 1))


def test_a_later_file_may_have_the_same_prose(load, saved):
    dataset = load(PROSE + HEADER + BODY, header=21)
    later = saved(PROSE + "One more note on it\n" + HEADER + BODY, "new.txt")
    new = read_new_rows(later, dataset.schema, dataset.task, labelled=False)
    assert new.rows.values.tolist() == [row[:2] for row in ROWS]


def test_a_table_without_names_below_prose(read):
    text = "Roof station readings\n" + PROSE + BODY
    with pytest.raises(DataError, match=r"data\.header: false and data\.skip_lines: \[1\]"):
        read(text)
    assert_is_the_table(read(text, delimiter="space", header=False, skip_lines=[1]), ["0", "1", "2"])


def test_fixed_width_values_with_spaces_stop(read):
    rows = "".join(f"{number:4}  {['< 2 years', '3 years'][number % 2]:>10}  No\n" for number in range(30))
    with pytest.raises(DataError, match="Save it as CSV"):
        read("  id        term  y\n" + rows)


def test_prose_as_wide_as_the_table_is_not_called_a_second_header(read):
    text = "quarterly adjusted figures\nfixed investment, income\nsource: the bank\n<1960 Q1>\n" + HEADER + BODY
    with pytest.raises(DataError, match=r"set data\.header: 5\."):
        read(text)
    assert_is_the_table(read(text, header=5))


@pytest.mark.parametrize("comment", ["Calibrated by Ann", "A comment line", "roof station readings"])
def test_the_target_or_a_key_decides_between_comments(read, comment):
    text = f"# {HEADER}# {comment}\n{BODY}"
    with pytest.raises(DataError, match=r"lines 1, 2: Several comments.*data\.header"):
        read(text)
    assert_is_the_table(read(text, target="y"))
    assert_is_the_table(read(text, header=1))


def test_a_finding_names_the_comment_that_is_the_header(read):
    table = read(f"#\n# Roof station readings\n{BODY}")
    assert any("the comment on line 2 is the header" in finding.message for finding in table.findings)


@pytest.mark.parametrize("comment", ["# the end\n# a b\n", "#h 1 2 3 4 5\n", "# a note\n" * 15])
def test_comments_below_a_space_separated_table(read, comment):
    assert_is_the_table(read(HEADER + BODY + comment))


@pytest.mark.parametrize("gap", [" ", "\t"])
def test_comments_at_the_ends_of_rows(read, gap):
    text = BODY.replace(" ", gap).replace("\n", f"{gap}# 1 Jan 1972\n")
    assert_is_the_table(read(text, header=False), ["0", "1", "2"])


def test_a_mark_may_be_a_value(read):
    assert len(read('sign n tag\n+ 1 a\n# 2 b\n% 3 "#"\n& 4 #\n')) == 4
    assert len(read(HEADER + BODY + "#N/A 1 2\n" + BODY)) == 61


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_an_unbroken_rule_under_the_header(read, delimiter):
    assert_is_the_table(read((HEADER + "----------\n" + BODY).replace(" ", delimiter)))


@pytest.mark.parametrize("end", ["\x1a", "\x1a\n", "\n\x1a"])
def test_the_end_mark_of_dos(read, end):
    assert_is_the_table(read((HEADER + BODY).replace(" ", ",").rstrip() + end))


@pytest.mark.parametrize("text", ['{"a": 1}\n{"a": 2}\n', '[\n  {"a": 1},\n  {"a": 2}\n]'])
def test_json_is_known_by_its_content(read, text):
    assert read(text, "data.txt")["a"].values.tolist() == [1, 2]


def test_multilabel_libsvm_is_refused_as_such(read):
    with pytest.raises(DataError, match=r"line 2.*libsvm.*one label"):
        read("2 5:1.0\n1,0 2:2.5 10:-5.2\n 2:3.5 11:26\n", "data.txt")
