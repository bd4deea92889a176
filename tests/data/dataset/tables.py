"""Small tables, and ways to look at what loading them found."""

import numpy as np
import pandas as pd

ROWS = 600


EVERY_20TH = np.arange(ROWS) % 20 == 0


def table(rows=60, seed=0, **columns):
    generator = np.random.default_rng(seed)
    basis = {"x": generator.normal(size=rows), "z": generator.normal(size=rows), "y": generator.integers(2, size=rows)}
    return pd.DataFrame(basis | {name: np.resize(values, rows) for name, values in columns.items()})


def population(rows, seed):
    generator = np.random.default_rng(seed)
    columns = {f"x{n}": generator.normal(size=rows).round(3) for n in range(5)}
    columns |= {"n": generator.integers(1000, size=rows), "city": generator.choice(["a", "b", "c"], rows)}
    return pd.DataFrame(columns | {"y": generator.integers(2, size=rows)})


def messages(dataset, code):
    return " ".join(finding.message for finding in dataset.findings if finding.code == code)


def warnings(dataset):
    return {finding.code: finding.message for finding in dataset.findings if finding.level == "warning"}


def stops(dataset):
    return [(finding.code, finding.columns) for finding in dataset.findings if finding.stops]


def codes(dataset):
    return {finding.code for finding in dataset.findings}


def column(rows, name):
    return rows.values[:, rows.names.index(name)]
