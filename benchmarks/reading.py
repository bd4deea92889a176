"""Times reading and typing a clean CSV file, beside `pandas.read_csv` on the same file.

Usage: python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mlrun.config.settings import Data
from mlrun.data.table.typed import read_table

REPEATS = 5


def tables(rows: int) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(0)
    floats = {f"x{at}": random.normal(size=rows).round(5) for at in range(10)}
    counts = {f"n{at}": random.integers(0, 1000, rows) for at in range(10)}
    words = {f"c{at}": random.choice(["north", "south", "east", "west", "centre"], rows) for at in range(5)}
    days = np.datetime64("2015-01-01") + random.integers(0, 3000, rows)
    times = np.datetime64("2015-01-01T00:00:00") + random.integers(0, 10**8, rows)
    ids = np.char.add("C", random.permutation(rows).astype(str))
    shared = {"region": words["c0"], "plan": words["c1"], "amount": floats["x0"]}
    return {
        "10 decimal columns": pd.DataFrame(floats),
        "10 decimal columns with gaps": pd.DataFrame(floats).mask(random.random((rows, 10)) < 0.05),
        "10 whole-number columns": pd.DataFrame(counts),
        "5 categories": pd.DataFrame(words),
        "row number, date, 2 categories, a number": pd.DataFrame({"id": np.arange(rows), "day": days, **shared}),
        "text id, date, 2 categories, a number": pd.DataFrame({"id": ids, "day": days, **shared}),
        "timestamp, 2 categories, a number": pd.DataFrame({"time": times, **shared}),
    }


def best_seconds(read: Callable[[], object]) -> float:
    return min(timeit.repeat(read, number=1, repeat=REPEATS))


def main(rows: int) -> None:
    print(f"| {rows:,} rows of | MB | mlrun, typed (s) | pandas.read_csv (s) | ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table in tables(rows).items():
            table.to_csv(path, index=False)
            ours = best_seconds(partial(read_table, path, Data()))
            theirs = best_seconds(partial(pd.read_csv, path))
            print(f"| {name} | {path.stat().st_size / 1e6:.0f} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
