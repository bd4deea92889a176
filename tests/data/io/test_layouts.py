"""Where the table is in a file, and what is not part of it."""

import re

import numpy as np
import pytest

from mlrun.core.errors import ConfigError, DataError

HEADER = "name,size,price\n"
ROWS = "ash,1,2.5\nbox,2,3.5\nelm,7,1.25\nfir,4,9.5\noak,3,0.5\nyew,9,4.75\n"
PLAIN = HEADER + ROWS


def assert_is_the_table(table):
    assert table.names == ["name", "size", "price"]
    assert list(table["name"].strings) == ["ash", "box", "elm", "fir", "oak", "yew"]
    assert list(table["size"].values) == [1, 2, 7, 4, 3, 9]
    assert list(table["price"].values) == [2.5, 3.5, 1.25, 9.5, 0.5, 4.75]


def test_a_plain_file_has_no_findings(read):
    table = read(PLAIN)
    assert_is_the_table(table)
    assert table.findings == []


@pytest.mark.parametrize(
    "text",
    [
        "Trees of the valley\n\n" + PLAIN,
        "Trees,,\n,,\n" + PLAIN,
        "Report,Trees\nExported,2024-01-05\n\n" + PLAIN,
        "Report:,Trees,\nRows:,6,\n" + PLAIN,
        "Exported by Ann, 5 May, in full\n\n" + PLAIN,
        "# made by a script, version 2\n" + PLAIN,
        ",Measures,\n" + PLAIN,
        HEADER + ",cm,EUR\n" + ROWS,
        HEADER + ",(cm),\n" + ROWS,
        HEADER + ",-,$\n" + ROWS,
        HEADER + "-,-,-\n" + ROWS,
        PLAIN.replace("fir", HEADER + "fir"),
        PLAIN.replace("fir", "\ufeff" + HEADER + "fir"),
        PLAIN.replace("fir", ",,\n , , \nfir"),
        HEADER + ",,\n" + ROWS,
        PLAIN.replace("fir", "# checked to here\nfir"),
        PLAIN + "Total,26,22\n",
        PLAIN + "\nConfidential\n",
        PLAIN + "Total,26,22\nMean,4.33,3.67\n",
        PLAIN + ",,\nGrand Total,26,22\nAverage,4.3,3.7\n,,\n",
        PLAIN + "\nSource: the forestry office, 2020\n",
        PLAIN + ",,\nFigures are not audited,,\n",
        PLAIN + "Total,26,22\n\n(6 rows)\n",
    ],
)
def test_lines_that_are_not_data_are_passed_over_and_named(read, text):
    table = read(text)
    assert_is_the_table(table)
    assert {finding.code for finding in table.findings} == {"skipped-lines"}


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace(",", " , "),
        PLAIN.replace(",", "   "),
        PLAIN.replace("\n", ",,\n"),
        HEADER + ROWS.replace("\n", ",\n"),
        HEADER.replace("\n", ",\n") + ROWS,
        "".join(f",{line}\n" for line in PLAIN.splitlines()),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\r\n"),
        PLAIN.replace("\n", "\n\n"),
        PLAIN.replace("\n", "\r\n", 3),
        PLAIN.rstrip(),
        PLAIN + "\x1a",
        "".join(", ".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in PLAIN.splitlines()),
    ],
)
def test_spacing_and_padding_change_nothing(read, text):
    assert_is_the_table(read(text))


@pytest.mark.parametrize(
    ("text", "line", "key"),
    [
        (PLAIN.replace("elm,7,1.25", "elm,7,1,25"), 4, "data.skip_lines: [4]"),
        (PLAIN.replace("elm,7,1.25", "elm,7"), 4, "data.skip_lines: [4]"),
        (PLAIN.replace("ash,1", "ash,tall,1"), 2, "data.skip_lines: [2]"),
        (PLAIN + "zed,4", 8, "data.skip_lines: [8]"),
        (PLAIN + "zed,4,1,5\n", 8, "data.skip_lines: [8]"),
        (PLAIN.replace("\n", ",\n").replace("elm,7,1.25,", "elm,7,1,25"), 4, "data.skip_lines: [4]"),
        (PLAIN.replace("elm", '"elm').replace("oak", '"oak'), 4, "quote"),
        (PLAIN.replace("4.75", '"4.75'), 7, "quote"),
        (PLAIN.replace("fir,4", "\n,,\nfir,four"), 7, "data.missing"),
        (PLAIN + "Total,5,3\n", 8, "data.skip_lines: [8]"),
        (PLAIN + ",26,22\n", 8, "data.skip_lines"),
        (PLAIN + "Yhteensä,26,22\n", 8, "data.skip_lines"),
        (HEADER + "of the tree,at breast height,without any tax\n" + ROWS, 2, "data.skip_lines: [2]"),
        ("Tree,Tree,Sale\n" + PLAIN, 2, "data.header: 2"),
        ("1,2,3\n4,1,9\n7,7,2\n", 1, "data.header: false"),
        (ROWS, 1, "data.header: false"),
        ("a,x,p\nb,y,q\na,y,p\nb,x,p\n", 1, "data.header: false"),
    ],
)
def test_ambiguous_lines_stop_with_the_line_and_the_key(read, text, line, key):
    with pytest.raises(DataError) as raised:
        read(text)
    assert raised.value.where == f"data.csv, line {line}"
    assert key in str(raised.value)


def test_the_keys_settle_it(read):
    assert_is_the_table(read(HEADER + "of the tree,at breast height,without tax\n" + ROWS, skip_lines=[2]))
    assert_is_the_table(read(PLAIN + ",26,22\n\n", skip_lines=[-1]))
    assert_is_the_table(read("a,b,c\n1,2,3\n" + PLAIN, header=3))
    assert_is_the_table(read(PLAIN.replace(",", ":"), delimiter=":"))
    headerless = read(ROWS, header=False)
    assert (headerless.names, len(headerless)) == (["0", "1", "2"], 6)
    with pytest.raises(ConfigError, match=r"data\.header"):
        read(PLAIN, header=40)


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "id,2015,value"])
def test_numbers_can_be_names(read, header):
    assert read(f"{header}\n4,8,1\n7,3,3\n5,5,2\n").names == header.split(",")


def test_rows_that_only_resemble_footers_are_data(read):
    assert len(read(PLAIN.replace("fir", "#fir"))) == 6
    assert len(read(PLAIN.replace("box", "Total").replace("yew", "Total"))) == 6
    assert len(read(PLAIN + "Average,5,3\n")) == 7
    assert len(read(PLAIN.replace("ash,1,2.5", "ash,ND,ND"), missing=["ND"])) == 6
    assert len(read(PLAIN + "mountain ash,,\n")) == 7
    assert len(read("text,y\ngood one,1\nbad one,0\nfine,1\nNote: call me,\n")) == 4


def test_names_are_tidied_and_made_unique(read):
    table = read(' a ,a,a.1,,"b\nc",cafe\u0301\n1,2,3,4,5,6\n2,1,5,3,3,3\n')
    assert table.names == ["a", "a.2", "a.1", "column_4", "b c", "café"]
    assert [finding.code for finding in table.findings] == ["renamed-columns"]


def test_row_numbers_without_a_name_shift_nothing(read):
    table = read('"a" "b"\n"1" 5 0.5\n"2" 3 0.25\n"3" 8 0.75\n')
    assert table.names == ["column_1", "a", "b"]
    assert list(table["a"].values) == [5, 3, 8]


def test_the_header_of_a_table_of_words_is_found(read):
    assert read("Staff,as of May,\n,,\nname,city,team\nann,Oslo,a\nbob,Rome,b\ncy,Rome,b\n").names == [
        "name",
        "city",
        "team",
    ]


def test_one_column_is_not_split(read):
    assert read("target\nbig cat\nsmall dog\nbig dog\n").names == ["target"]
    assert list(read("x\n1,5\n2,25\n3\n")["x"].values) == [1.5, 2.25, 3]
    np.testing.assert_array_equal(read('x\n1\n""\n3\n')["x"].values, [1, np.nan, 3])


def test_values_may_hold_line_breaks_and_quotes(read):
    table = read('a,b\n"two\nlines",1\n5" nail,2\n"say ""hi""",3\n')
    assert list(table["a"].strings) == ["two\nlines", '5" nail', 'say "hi"']


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t", " "])
@pytest.mark.parametrize("quoted", [r"[a-z]+", r"[\w.]+", "name|size|price", "elm"])
def test_single_quotes_are_quotes(read, delimiter, quoted):
    assert_is_the_table(read(re.sub(quoted, r"'\g<0>'", PLAIN).replace(",", delimiter)))


def test_single_quotes_may_hold_delimiters_and_quotes(read):
    table = read("""a,b\n'x, y',1\n'it''s',2\n'it\\'s 5"',3\n"p,'q',r",4\ndogs',5\n""")
    assert list(table["a"].strings) == ["x, y", "it's", "it's 5\"", "p,'q',r", "dogs'"]


def test_apostrophes_are_not_quotes(read):
    table = read("a\tb\n'90s\t['x', 'y', 'z']\n'til late\tsay 'no' now\n")
    assert [list(column.strings) for column in table.columns] == [
        ["'90s", "'til late"],
        ["['x', 'y', 'z']", "say 'no' now"],
    ]
    assert read("a,b\n\"she said\n'go'\nand went\",1\nx,2\n")["a"].strings[0] == "she said\n'go'\nand went"


@pytest.mark.parametrize("spaces", [" ", "   "])
@pytest.mark.parametrize("first", ["1,5 2,25 7", "12,5 100,25 300"])
def test_decimal_commas_between_spaces_without_a_header(read, spaces, first):
    lines = [first, "3,75 140,5 2", "-0,5 8,125 4", "6,0 1,5 9"]
    text = "\n".join(lines).replace(" ", spaces)
    expected = [[float(cell.replace(",", ".")) for cell in line.split()] for line in lines]
    assert np.transpose([column.values for column in read(text, header=False).columns]).tolist() == expected
    with pytest.raises(DataError, match="reads like data"):
        read(text)


def test_a_lone_quote_in_tab_separated_text_is_text(read):
    table = read('y\ttext\n1\t"Hello there\n0\tfine\n1\tsay "no" now\n0\tbye\n')
    assert list(table["text"].strings) == ['"Hello there', "fine", 'say "no" now', "bye"]


def test_too_many_columns_are_refused(read):
    with pytest.raises(DataError, match="limit is 100,000"):
        read(",".join(f"c{n}" for n in range(100_001)) + "\n" + "1," * 100_000 + "1\n")


@pytest.mark.parametrize("text", ["", "\n\n", HEADER])
def test_a_file_without_rows_says_so(read, text):
    with pytest.raises(DataError, match=r"empty|no rows"):
        read(text)


def long_file(changes=None):
    lines = [f"k{row % 7},{row * 37 % 1000},{row / 8}" for row in range(3000)]
    for row, line in (changes or {}).items():
        lines[row] = line
    return HEADER + "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("line", "size"),
    [("k1,1.7,0", 1.7), ("k1,NA,0", np.nan), ('k1,"1,200",0', 1200), ('"k\n1",5,0', 5), ("k1,5,0,", 5), ("ké,5,0", 5)],
)
def test_an_odd_cell_late_in_the_file_is_read_like_an_early_one(read, small_batches, line, size):
    table = read(long_file({2500: line}) + "\nTotal,1e6,1e6\nSource: us\n")
    expected = np.arange(3000.0) * 37 % 1000
    expected[2500] = size
    np.testing.assert_array_equal(table["size"].values, expected)
    assert table["price"].values[-1] == 2999 / 8


def test_a_late_thousands_mark_among_decimal_commas(read, small_batches):
    table = read(
        long_file({2500: "k1,5,7"}).replace(",", ";").replace(".", ",").replace("k1;5;7\n", "k1;1.500;2.000\n")
    )
    assert (table["size"].values[2500], table["price"].values[2500], table["price"].values[1]) == (1500, 2000, 0.125)


def test_late_missing_values_are_read_like_early_ones(read, small_batches):
    table = read(long_file({0: "k0,NA,NA", 2000: "NA,NA,1", 2500: ",NA,NA", 2600: ",,"}).replace("name", "region"))
    assert (len(table), table["size"].missing_count, table["price"].missing_count) == (2999, 3, 2)
    assert list(table["region"].strings[[2000, 2500]]) == ["NA", ""]


@pytest.mark.parametrize("line", ["k1,many,0", "k1,5", "k1,5,0,9"])
def test_a_late_error_is_located(read, small_batches, line):
    with pytest.raises(DataError, match="line 2502"):
        read(long_file({900: ",,", 1500: "", 1800: HEADER.strip(), 2500: line}))
