"""What the cells of a column are taken to mean."""

from datetime import UTC, datetime

import numpy as np
import pytest

from mlrun.core.errors import ConfigError, DataError

NAN = np.nan


@pytest.fixture
def column(read):
    """Reads cells as column `a`, beside a column that shows nothing about the file's conventions."""

    def column(cells, delimiter="\t", **settings):
        text = f"k{delimiter}a\n" + "".join(f'{"xy"[row % 2]}{delimiter}"{cell}"\n' for row, cell in enumerate(cells))
        return read(text, **settings)["a"]

    return column


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "-2,25", "3"], [1.5, -2.25, 3]),
        (["1.234,5", "1.000", "7"], [1234.5, 1000, 7]),
        (["1,234.5", "1,000", "7"], [1234.5, 1000, 7]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["1 234,5", "2\xa0000", "3\u202f000"], [1234.5, 2000, 3000]),
        (["1'234.5", "12,34,567.00"], [1234.5, 1234567]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "$(6.00)", " $-  "], [1200.5, -3, -4, -5, -6, 0]),
        (["12,50 €", "-3 €", "EUR 4"], [12.5, -3, 4]),
        (["12.5%", "7 %", "-1%"], [12.5, 7, -1]),
        (["\u22125", "6-", "+7", "(8)"], [-5, -6, 7, -8]),
        (["1e-3", "1E5", ".5", "3504."], [0.001, 1e5, 0.5, 3504]),
        (["1,5E-3", "2"], [0.0015, 2]),
        (["1.250", "3.500"], [1.25, 3.5]),
        (["1,250", "980", "3,500", "7,125", "2,001", "12,999"], [1250, 980, 3500, 7125, 2001, 12999]),
        (["1", "NA", "?", "n/a", "-", "null", "#DIV/0!", " ", "None", "2"], [1, *[NAN] * 8, 2]),
        (["inf", "-Infinity", "1,5"], [np.inf, -np.inf, 1.5]),
        ([f"{weight}.5 kg" for weight in range(20)], np.arange(20) + 0.5),
    ],
)
def test_numbers(column, cells, numbers):
    read = column(cells)
    assert read.type == "numeric"
    np.testing.assert_array_equal(read.values, numbers)


@pytest.mark.parametrize(("cells", "delimiter"), [(["1,234", "5,678"], "\t"), (["1.234", "5.678"], ";")])
def test_three_digits_after_a_mark_are_not_guessed(column, cells, delimiter):
    with pytest.raises(DataError, match=r"line 2: '1.234' .* data\.decimal"):
        column(cells, delimiter)
    mark, other = (",", ".") if "," in cells[0] else (".", ",")
    assert column(cells, delimiter, decimal=mark).values[0] == 1.234
    assert column(cells, delimiter, decimal=other).values[0] == 1234


def test_one_column_settles_the_mark_for_another(read):
    assert read("a;b\n1.234;0,5\n5.678;2\n")["a"].values[0] == 1234
    assert read("a\tb\n1.234\t0,5\n5.678\t2\n")["a"].values[0] == 1234
    assert read("a;b\n1.234;0.5\n5.678;2\n")["a"].values[0] == 1.234
    assert read('a,b\n"1,234",x\n"5,678",y\n')["a"].values[0] == 1234


def test_more_spellings_of_missing(column):
    np.testing.assert_array_equal(
        column(["-200", "-200,0", "1,5", "void"], missing=["-200", "void"]).values, [NAN, NAN, 1.5, NAN]
    )
    assert column(["a", "void", "b"], missing=["void"]).levels == ("a", "b")


@pytest.mark.parametrize("stray", ["about 5", "<0.5", "12 kg", "1.2.3"])
def test_a_stray_word_among_numbers_stops(column, stray):
    cells = [*map(str, range(30)), stray, stray]
    with pytest.raises(DataError, match=r"line 32: .* data\.missing.* data\.types"):
        column(cells)
    assert column(cells, missing=[stray]).missing_count == 2
    assert column(cells, types={"a": "categorical"}).distinct_count == 31


def test_two_currencies_stop(column):
    with pytest.raises(DataError, match=r"line 4: .*another currency"):
        column(["$5", "$7", "€6"])


@pytest.mark.parametrize("cells", [["0", "1", "2", "3+"] * 5, ["00501", "10115", "02139"]])
def test_digits_become_a_category_only_with_a_finding(read, cells):
    table = read("a,b\n" + "".join(f"{cell},1\n" for cell in cells))
    assert set(table["a"].levels) == set(cells)
    assert [finding.code for finding in table.findings] == ["digits-as-category"]


def test_zeros_guarded_for_a_spreadsheet(read):
    assert read('a,b\n="007",1\n="012",2\n')["a"].levels == ("007", "012")


def test_words_for_missing_are_values_among_words(read):
    table = read("country,level,n\nNA,None,NA\nDE,Low,?\nUS,?,3\nFR,N/A,4\n")
    assert table["country"].levels == ("DE", "FR", "NA", "US")
    assert (table["level"].levels, table["level"].missing_count) == (("Low", "None"), 2)
    assert table["n"].missing_count == 2


def test_a_file_that_writes_na_for_numbers_does_so_for_words(read):
    assert read("sex,n\nmale,1\nNA,NA\nfemale,3\n")["sex"].missing_count == 1
    assert read("sex,n\nmale,1\nNA,2\nfemale,3\n")["sex"].missing_count == 0
    assert read("Country,n\nChad,1\nNA,NA\nPeru,3\n")["Country"].missing_count == 0


def test_spellings_of_one_level_are_merged_but_not_short_codes(column):
    assert column(["Gold", "gold", "Gold ", "cafe\u0301", "café"]).levels == ("Gold", "café")
    assert column(["2", "2.0", "10", "2"], types={"a": "categorical"}).levels == ("2", "10")
    assert column(["AA", "Aa", "aa"]).levels == ("AA", "Aa", "aa")


def test_ordered_levels(column):
    assert list(column(["high", "Low", "mid"], types={"A": ["low", "mid", "high"]}).values) == [2, 0, 1]
    with pytest.raises(DataError, match=r"line 3: 'top' .* data\.types\.a"):
        column(["low", "top"], types={"a": ["low", "high"]})


@pytest.mark.parametrize(
    "written",
    [
        *("2021-03-14", "2021/3/14", "14/03/2021", "3/14/21", "14.03.2021", "14-03-21", "14-Mar-21", "14MAR2021"),
        *("14 March 2021", "March 14, 2021", "Sun, Mar 14th 2021", "2021-03-14T00:00:00Z", "3/14/2021 12:00 AM"),
        *("2021-03-13 18:30:00-05:30", "14/03/2021 01:00:00 +0100", "2021-03-14 00:00:00.000 UTC"),
        *("2021-03-14 00:00:00 +0000 UTC", "2021-03-14 05:30:00 +0530 IST", "2021-03-14 01:00 UTC+1"),
        *("3/13/2021 7:00 PM EST", "14.03.2021 01:00 CET", "Sun, 14 Mar 2021 09:00:00 JST"),
        *("Sat Mar 13 16:00:00 PST 2021", "Sun Mar 14 00:00:00 UTC 2021", "Sun Mar 14 00:00:00 2021"),
        "Sun Mar 14 2021 01:00:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_dates(column, written):
    read = column([written, "", "NaT"])
    assert read.type == "date"
    np.testing.assert_array_equal(read.values, [seconds(2021, 3, 14), NAN, NAN])


def test_day_or_month_first_is_decided_by_all_the_values(column, read):
    assert column(["01/02/2020", "13/02/2020"]).values[0] == seconds(2020, 2, 1)
    assert column(["01/02/2020", "02/13/2020"]).values[0] == seconds(2020, 1, 2)
    assert column(["01.02.2020", "03.02.2020"]).values[0] == seconds(2020, 2, 1)
    assert column([f"01-{month:02}-{2013 + month % 2}" for month in range(2, 9)]).values[0] == seconds(2013, 2, 1)
    assert read("a,b\n01/02/2020,25/02/2020\n")["a"].values[0] == seconds(2020, 2, 1)


@pytest.mark.parametrize("cells", [["01/02/2020", "03/02/2020"], [f"01/{day:02}/2020" for day in range(2, 13)]])
def test_dates_that_could_be_either_stop(column, cells):
    with pytest.raises(DataError, match=r"line 2: '01/02/2020' .* data\.date_format"):
        column(cells)
    assert column(cells, date_format="%m/%d/%Y").values[0] == seconds(2020, 1, 2)
    assert column(cells, date_format={"a": "DD/MM/YYYY"}).values[0] == seconds(2020, 2, 1)


def test_dates_in_both_orders_or_impossible_stop(column):
    with pytest.raises(DataError, match="line 4"):
        column(["13/02/2020", "14/02/2020", "02/15/2020"])
    with pytest.raises(DataError, match="line 22: '2021-02-30'"):
        column([*["2021-02-03"] * 20, "2021-02-30"])
    with pytest.raises(ConfigError, match=r"data\.date_format"):
        column(["2020-01-02"], date_format="%Q")


def test_numbers_are_dates_only_when_declared(column):
    assert column(["20210314", "20210315"]).type == "numeric"
    assert column(["20210314", "20210315"], date_format="%Y%m%d").values[0] == seconds(2021, 3, 14)
    assert set(column(["20210314", "44269", "1615680000"], types={"a": "date"}).values) == {seconds(2021, 3, 14)}


@pytest.mark.parametrize("cells", [["1.2.10", "2.1.11"], ["18.00.00", "19.00.00"], ["10-19", "20-29"], ["May", "June"]])
def test_lookalikes_of_dates_are_categories(column, cells):
    assert column(cells).type == "categorical"


def test_prose_is_text_and_names_are_not(column):
    assert column([f"please call me back about item {n}" for n in range(40)]).type == "text"
    assert column([f"Smith{n}, Mr. John Paul" for n in range(40)]).type == "categorical"
    assert column(["paid by bank transfer each month", "paid in cash at the door"] * 20).type == "categorical"
