"""Times reading, joining, deriving and filtering, beside the same steps in pandas.

Usage: python benchmarks/table.py [ROWS]
"""

import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mlrun.config.loading import load_config
from mlrun.data.dataset.checks.sentinels import sentinels_of
from mlrun.data.io.opening import open_source
from mlrun.data.table.building import TableBuilder
from mlrun.data.table.typed import TypedFile

REPEATS = 3
DERIVE = {
    "avg_spend": "total / months",
    "tenure": "day - signed_up",
    "churned": "status in ('Cancelled', 'Ported out')",
}


def write_files(folder: Path, rows: int, has_text_keys: bool) -> None:
    random = np.random.default_rng(0)
    count = rows // 10
    ids = random.permutation(count)
    if has_text_keys:
        ids = np.char.add("C", ids.astype(str))
    customers = {
        "customer_id": ids,
        "age": random.integers(18, 90, count),
        "region": random.choice(["north", "south", "east", "west"], count),
        "signed_up": np.datetime64("2015-01-01") + random.integers(0, 3000, count),
    }
    orders = {
        "customer_id": random.choice(ids, rows),
        "day": np.datetime64("2024-01-01") + random.integers(0, 700, rows),
        "total": random.gamma(4, 50, rows).round(2),
        "months": random.integers(0, 48, rows),
        "status": random.choice(["Active", "Cancelled", "Ported out"], rows),
    }
    pd.DataFrame(customers).to_csv(folder / "customers.csv", index=False)
    pd.DataFrame(orders).to_csv(folder / "orders.csv", index=False)


def with_mlrun(folder: Path) -> TypedFile:
    join = {"path": folder / "customers.csv", "key": "customer_id"}
    data = {"path": folder / "orders.csv", "join": join, "derive": DERIVE, "where": "months >= 3"}
    settings = load_config({"data": data}).config.data
    with open_source(settings.path, settings) as source:
        table = TableBuilder(source, settings)
        return table.read(table.configured, (), partial(sentinels_of, settings=settings, file_columns=table.names))


def with_pandas(folder: Path) -> pd.DataFrame:
    orders = pd.read_csv(folder / "orders.csv", parse_dates=["day"])
    customers = pd.read_csv(folder / "customers.csv", parse_dates=["signed_up"])
    table = orders.merge(customers, on="customer_id", how="left", validate="many_to_one")
    table["avg_spend"] = table["total"] / table["months"]
    table["tenure"] = (table["day"] - table["signed_up"]).dt.days
    table["churned"] = table["status"].isin(["Cancelled", "Ported out"])
    return table[table["months"] >= 3]


def main(rows: int) -> None:
    print(f"| {rows:,} rows with | mlrun (s) | pandas (s) | ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for keys in ("whole-number keys", "text keys"):
            write_files(folder, rows, has_text_keys=keys == "text keys")
            table, frame = with_mlrun(folder), with_pandas(folder)
            for column in ("avg_spend", "tenure", "age"):
                np.testing.assert_allclose(table.columns[column].values, frame[column])
            ours = min(timeit.repeat(partial(with_mlrun, folder), number=1, repeat=REPEATS))
            theirs = min(timeit.repeat(partial(with_pandas, folder), number=1, repeat=REPEATS))
            print(f"| {keys} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
