"""What databases and spreadsheets do to a file as they save it."""

import pytest

from mlrun.core.errors import DataError
from mlrun.data.dataset.new_rows import read_new_rows


@pytest.mark.parametrize(
    "text",
    [
        'name,size\n"the \\"big\\", old one",1\nplain,2\n',
        '"name,size"\r\n"""the """"big"""", old one"",1"\r\n"plain,2"\r\n',
    ],
    ids=["backslashes", "lines quoted whole"],
)
def test_other_ways_of_quoting(read, text):
    table = read(text)
    assert list(table["name"].strings) == ['the "big", old one', "plain"]
    assert list(table["size"].values) == [1, 2]


def test_a_value_may_end_in_a_backslash(read):
    assert list(read('folder,size\n"C:\\data\\",1\n"D:\\\\x\\",2\n')["folder"].strings) == ["C:\\data\\", "D:\\\\x\\"]


def test_one_quoted_column_stays_one_column(read):
    assert list(read('"place"\n"Oslo, NO"\n"Bonn, DE"\n')["place"].strings) == ["Oslo, NO", "Bonn, DE"]


def rates(pattern, factor):
    return "rate,y\n" + "".join(f"{pattern.format(number * factor)},{number % 2}\n" for number in (12, 47, 5, 30))


@pytest.mark.parametrize("order", [1, -1])
def test_percentages_and_fractions_are_not_mixed_up(load, saved, order):
    training, later = [rates("{}%", 1), rates("{:.2f}", 0.01)][::order]
    dataset = load(training)
    with pytest.raises(DataError, match="hundredfold"):
        read_new_rows(saved(later, "new.csv"), dataset.schema, dataset.task, labelled=False)


def test_percentages_may_lose_their_signs(load, saved):
    dataset = load(rates("{}%", 1))
    new = read_new_rows(saved(rates("{}", 1), "new.csv"), dataset.schema, dataset.task, labelled=False)
    assert new.rows.values[:, 0].tolist() == [12, 47, 5, 30]
