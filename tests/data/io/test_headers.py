"""Delimiters that compete, row names, and lines that begin with `#`."""

import gzip

import pytest

from mlrun.core.errors import DataError
from mlrun.data.dataset.new_rows import read_new_rows

NAMES = ["size", "age", "y"]
ROWS = [[3.5, 20, 1.25], [1.5, 31, 7.5], [8.25, 20, 2.5], [4.5, 47, 9.75], [2.5, 12, 0.5], [6.5, 31, 3.25]]
PROSE = '# made by Ann, Bob; and "Cy\n#\n\n# it\'s a,"quote\n# size in cm\n#no space, here | at all\n'


def written(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def assert_is_the_table(table, names=NAMES):
    assert table.names[-3:] == names
    assert [list(row) for row in zip(*(table[name].values for name in names), strict=True)] == ROWS


def read_later(dataset, path):
    return read_new_rows(path, dataset.schema, dataset.task, labelled=False).rows.values.tolist()


@pytest.mark.parametrize("delimiter", ["\t", ";", "|"])
@pytest.mark.parametrize("years", [["2019", "2020", "2021"], ["2021", "2020", "2019"]])
@pytest.mark.parametrize("above", ["", "Output by region\n\n"])
def test_the_delimiter_that_gives_numbers_wins_over_commas_in_a_column(read, delimiter, years, above):
    rows = [["unit,place", *years], *([f"kg,P{number}", *row] for number, row in enumerate(ROWS))]
    assert_is_the_table(read(above + written(rows, delimiter), "data.txt"), years)


def test_commas_in_a_column_without_a_header(read):
    table = read(written([["Doe, Jo", *row] for row in ROWS], "\t"), header=False)
    assert_is_the_table(table, ["1", "2", "3"])


def test_a_list_of_numbers_in_a_cell_is_not_split(read):
    assert read("name,marks\nann,1;2;3\nbob,4;5;6\ncy,7;8;9\n").names == ["name", "marks"]


@pytest.mark.parametrize("name", ["data.tsv", "data.TAB", "data.tsv.gz"])
def test_the_extension_names_the_delimiter(read, name):
    text = b"kind\tx,y,z\nash\tp,1,2\nelm\tq,3,4\noak\tr,5,6\n"
    assert read(gzip.compress(text) if name.endswith("gz") else text, name).names == ["kind", "x,y,z"]


def test_a_tsv_file_without_tabs(read):
    assert_is_the_table(read(written([NAMES, *ROWS]), "data.tsv"))
    assert list(read("place\nOslo, NO\nBonn, DE\n", "data.tsv")["place"].strings) == ["Oslo, NO", "Bonn, DE"]


@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("corner", [[], ['""']], ids=["write.table", "write.csv"])
@pytest.mark.parametrize("row_names", ["123456", ["41", "7", "19", "88", "2", "60"], "uvwxyz"])
def test_row_names_are_no_feature(load, saved, delimiter, quote, corner, row_names):
    header = [*corner, *(quote + name + quote for name in NAMES)]
    rows = [[quote + name + quote, *row] for name, row in zip(row_names, ROWS, strict=True)]
    if delimiter in ",;" and not (quote or corner or row_names == "123456"):
        # Nothing shows that R wrote this, so the header may as well lack its last name.
        with pytest.raises(DataError, match="'size' could be the first column or the second"):
            load(written([header, *rows], delimiter))
        return
    dataset = load(written([header, *rows], delimiter), task="regression")
    features = [row[:2] for row in ROWS]
    assert dataset.rows.values.tolist() == features
    assert read_later(dataset, saved(written([NAMES, *ROWS]), "new.csv")) == features
    assert read_later(dataset, saved(written([header, rows[1]], delimiter), "new.csv")) == [features[1]]


def test_only_the_later_file_has_row_names(load, saved):
    dataset = load(written([NAMES, *ROWS]))
    later = written([NAMES, *([f"plot{number}", *row] for number, row in enumerate(ROWS))], " ")
    assert read_later(dataset, saved(later, "new.txt")) == [row[:2] for row in ROWS]


def test_years_without_a_name_stay_a_feature(load):
    dataset = load(written([["", *NAMES], *([2001 + number, *row] for number, row in enumerate(ROWS))]))
    assert dataset.schema.inputs == ["column_1", "size", "age"]


@pytest.mark.parametrize(
    "text",
    [
        written([NAMES[:2], *ROWS]),
        written([NAMES, *(["same", *row] for row in ROWS)]),
        "time y\n2024-01-01 10:00 5\n2024-01-02 10:00 6\n2024-01-03 11:00 4\n",
    ],
    ids=["measurements", "repeats", "dates with times"],
)
def test_a_short_header_over_other_values_stops(read, text):
    with pytest.raises(DataError, match="This row has"):
        read(text)


@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("comments", ["", PROSE, PROSE * 100, "#a b c\n" * 300], ids=["none", "few", "many", "tight"])
@pytest.mark.parametrize("mark", ["", "#", "# ", "## "])
def test_comments_and_a_header_behind_a_mark(read, delimiter, comments, mark):
    # Where spaces separate the names, `#a b c` could be the header too, and the target decides.
    target = "y" if comments.startswith("#a") and delimiter == " " else None
    assert_is_the_table(read(comments + mark + written([NAMES, *ROWS], delimiter), target=target))


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_comments_without_a_header(read, delimiter):
    text = PROSE * 100 + "# " + written([NAMES, *ROWS], delimiter)
    assert_is_the_table(read(text, header=False), ["0", "1", "2"])
    assert_is_the_table(read(text, header=601))
    with pytest.raises(DataError, match=r"data\.header: false"):
        read(PROSE + written(ROWS, delimiter))


@pytest.mark.parametrize(
    "above",
    [
        "#size age y\n#cm yr m/s\n",
        "# size age y\n# ---- --- -\n#\n",
        "# a survey\nsize age y\n5n 3n 14n\n",
        "# size age y\n# y is the yield in tonnes\n",
    ],
)
def test_lines_between_the_header_and_the_data(read, above):
    assert_is_the_table(read(above + written(ROWS, " "), target="y" if "yield" in above else None))


@pytest.mark.parametrize("first", ["#", "# of rooms"])
def test_a_mark_that_means_number_is_part_of_the_name(read, first):
    assert_is_the_table(read(written([[first, "age", "y"], *ROWS])), [first, "age", "y"])


def test_a_name_may_be_spelled_with_its_mark(load, saved):
    text = "# " + written([NAMES, *ROWS])
    assert load(text, drop=["# size"]).schema.inputs == ["age"]
    dataset = load(text, features=["# size"])
    assert dataset.schema.inputs == ["# size"]
    for later in (text, written([NAMES, *ROWS])):
        assert read_later(dataset, saved(later, "new.csv")) == [row[:1] for row in ROWS]


def test_a_commented_header_over_words(read):
    table = read("# name,y\nann,a\nbob,b\ncy,c\n", target="y")
    assert (table.names, len(table)) == (["name", "y"], 3)


@pytest.mark.parametrize("marked", [1, 3, 6])
@pytest.mark.parametrize("header", ["", "tag,size,age,y\n", "#tag,size,age,y\n", "# note\n# tag,size,age,y\n"])
def test_rows_that_begin_with_a_mark_are_data(read, marked, header):
    rows = [["#" * (number < marked) + f"t{number}", *row] for number, row in enumerate(ROWS)]
    table = read(header + written(rows), header=None if header else False)
    assert_is_the_table(table, NAMES if header else ["1", "2", "3"])


def test_a_faulty_or_sparse_row_that_begins_with_a_mark_is_not_a_comment(read):
    text = "tag,size,age,y\n" + written([f"#t{number}", *row] for number, row in enumerate(ROWS))
    assert len(read(text + "#last,,,2\n")) == 7
    with pytest.raises(DataError, match="line 8"):
        read(text + "#last,2\n")


def test_a_long_comment_among_rows_that_spaces_separate(read):
    text = written([NAMES, *ROWS[:3]], " ") + "# the sensor was moved here\n" + written(ROWS[3:], " ")
    assert_is_the_table(read(text))


def test_names_that_are_also_units_under_a_comment_as_wide(read):
    names = ["year", "month", "level"]
    assert_is_the_table(read("# the columns follow\n# " + written([names, *ROWS], " ")), names)


def test_a_title_with_more_commas_than_the_table(read):
    assert_is_the_table(read("By Ann, Bob, Cy, Di, in May\n\n" + written([NAMES, *ROWS])))


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_a_header_that_lacks_its_last_name_does_not_shift_the_others(read, delimiter):
    rows = [[f"p{number}", *row] for number, row in enumerate(ROWS)]
    with pytest.raises(DataError, match="'plot_id' could be the first column or the second"):
        read(written([["plot_id", "size", "age"], *rows], delimiter))


@pytest.mark.parametrize("text", ["a,1;2;3\nb,4;5;6\nc,7;8;9\n", "a|1;2\nb|4;5\nc|7;8\n", "a;1,5\nb;4,5\nc;7,5\n"])
def test_lists_in_cells_without_a_header(read, text):
    table = read(text, header=False, types={"1": "categorical"})
    assert (table.names, list(table["0"].strings)) == (["0", "1"], ["a", "b", "c"])


@pytest.mark.parametrize("first", ["#", "# of rooms", "# name"])
@pytest.mark.parametrize("target", [None, "y"])
def test_a_marked_header_over_words_costs_no_row(read, first, target):
    table = read(f"{first},y\nann,y\nbob,n\ncy,m\n", target=target)
    assert (table.names[1], len(table)) == ("y", 3)


def test_a_phrase_above_a_table_of_words_is_a_comment(read):
    assert read("# by Ann, May\nname,kind\nann,a\nbob,b\ncy,c\n").names == ["name", "kind"]


def test_a_first_row_that_begins_with_a_missing_number_is_data(read):
    assert len(read("#N/A,red\n4.5,blue\n3,red\n2,red\n", header=False)) == 4
