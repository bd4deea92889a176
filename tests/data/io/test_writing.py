"""Tables are written exactly, safely for spreadsheets, and whole or not at all."""

import csv
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mlrun.core.errors import UsageError
from mlrun.data.io.writing import TableWriter

READERS = {
    "out.csv": lambda path: pd.read_csv(path, dtype={"label": str}, keep_default_na=False),
    "out.tsv.gz": lambda path: pd.read_csv(path, sep="\t", keep_default_na=False),
    "out.PARQUET": pd.read_parquet,
    "out.jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_text("utf-8").splitlines())),
}


def write(path, *batches):
    with TableWriter(path) as writer:
        for batch in batches:
            writer.write(batch)
    return path


@pytest.mark.parametrize("name", READERS)
def test_values_come_back_exactly(tmp_path, name):
    labels = np.array(["007", "NA", "-1", 'say "é",\ttwice', "two\nlines"], object)
    floats = np.array([0.1 + 0.2, 1e-300, -2.5e17, 3.0, np.pi])
    batch = {"label": labels, "a, b": floats, "n": np.arange(5), "kept": pa.array(list("vwxyz"))}
    frame = READERS[name](write(tmp_path / name, batch, batch))
    assert frame.to_dict("list") == {
        "label": [*labels] * 2,
        "a, b": [*floats] * 2,
        "n": [*range(5)] * 2,
        "kept": [*"vwxyz"] * 2,
    }


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1", "\t=1", "-1", "-1.5e-3", "+5", "-", "a=b"]
    with write(tmp_path / "out.csv", {"=name": np.array(cells)}).open(newline="") as file:
        written = [row[0] for row in csv.reader(file)]
    assert written == ["'=name", *(f"'{cell}" for cell in cells[:6]), *cells[6:]]


def test_missing_values(tmp_path, capsys):
    batch = {"x": np.array([np.nan, 1.5])}
    write(None, batch)
    assert capsys.readouterr().out == 'x\n""\n1.5\n'
    assert write(tmp_path / "out.jsonl", batch).read_text() == '{"x": null}\n{"x": 1.5}\n'


@pytest.mark.parametrize("name", READERS)
def test_a_failure_leaves_the_earlier_file_and_no_litter(tmp_path, name):
    path = tmp_path / name
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), TableWriter(path) as writer:
        writer.write({"x": np.arange(3)})
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_impossible_outputs_are_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path / "out.xlsx", tmp_path, tmp_path / "file" / "out.csv"):
        with pytest.raises(UsageError, match="Cannot write"):
            write(path)
