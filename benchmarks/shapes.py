"""The default `fit` on tables of awkward shapes, beside a plain model. Exits with 1 where it is worse or too slow.

python benchmarks/shapes.py [--only long,wide] [--scale 0.1] [--model lightgbm] [--folder DIR]

The tables are made up. `--scale` multiplies the rows of the long ones. Errors are 1 - roc, or the log loss for more
than two classes, on test rows that both contestants share. Linux and macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from harness import print_header, print_row

# How much higher than the plain model's an error may be, for the noise of a test set.
TOLERANCE = 1.02


def table_of(values: np.ndarray, target: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values.round(3)).add_prefix("x").assign(y=target)


def smooth(rows: int, columns: int) -> pd.DataFrame:
    """A linear effect of fifteen columns, with a product and a wave."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, columns))
    margin = values[:, :15] @ random.normal(size=15) + 1.5 * values[:, 0] * values[:, 1] + np.sin(3 * values[:, 2])
    return table_of(values, (margin + random.logistic(size=rows) > 0).astype(int))


def wide(columns: int, effects: list[float]) -> pd.DataFrame:
    random = np.random.default_rng(0)
    values = random.normal(size=(300, columns))
    return table_of(values, (values[:, : len(effects)] @ effects + random.normal(size=300) / 2 > 0).astype(int))


def shifted(columns: int) -> pd.DataFrame:
    """Every tenth column differs a little between the classes."""
    random = np.random.default_rng(0)
    target = random.integers(2, size=300)
    return table_of(random.normal(size=(300, columns)) + 0.14 * np.outer(target, np.arange(columns) % 10 == 0), target)


def blobs(classes: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    target = np.arange(10_000) % classes
    values = random.normal(size=(classes, 10))[target] + 0.7 * random.normal(size=(10_000, 10))
    return table_of(values, np.char.add("c", target.astype(str))).sample(frac=1, random_state=0)


def many_levels() -> pd.DataFrame:
    """A category of 2,000 levels, each with an effect of its own."""
    random = np.random.default_rng(0)
    values = random.normal(size=(20_000, 5))
    levels = random.integers(2000, size=20_000)
    margin = values[:, 0] + random.normal(size=2000)[levels] + random.logistic(size=20_000)
    return table_of(values, (margin > 0).astype(int)).assign(level=np.char.add("v", levels.astype(str)))


def long_texts() -> pd.DataFrame:
    """Texts of 300 words, in which the classes favour different ones."""
    random = np.random.default_rng(0)
    target = random.integers(2, size=2000)
    words = random.zipf(1.2, size=(2000, 300)) % 5000
    words += np.outer(target, np.arange(300) < 40) * (words % 7 == 3)
    return pd.DataFrame({"text": [" ".join(f"w{word}" for word in row) for row in words], "y": target})


@dataclass(frozen=True)
class Case:
    table: Callable[[float], pd.DataFrame]
    # A model of mlrun's at its library's defaults, fitted once on all the training rows.
    plain: str
    most_seconds: float
    config: dict[str, Any] = field(default_factory=dict)


CASES = {
    "long": Case(lambda scale: smooth(int(2_000_000 * scale), 15), "lightgbm", 120),
    "long-20s": Case(
        lambda scale: smooth(int(2_000_000 * scale), 15),
        "logistic",
        22,
        {"search": {"time_limit": 20}, "compute": {"jobs": 1}},
    ),
    "middle": Case(lambda scale: smooth(int(300_000 * scale), 15), "lightgbm", 60),
    "wide": Case(lambda scale: wide(20_000, [2, 1]), "decision_tree", 60),
    "wide-weak": Case(lambda scale: shifted(20_000), "logistic", 60),
    "2000-columns": Case(lambda scale: wide(2000, [2, 1]), "decision_tree", 30),
    "5000-by-2000": Case(lambda scale: smooth(5000, 2000), "lightgbm", 120),
    "levels": Case(lambda scale: many_levels(), "lightgbm", 60),
    "text": Case(lambda scale: long_texts(), "logistic", 60),
    "50-classes": Case(lambda scale: blobs(50), "lda", 60),
    "200-classes": Case(lambda scale: blobs(200), "lda", 60),
    "1000-classes": Case(lambda scale: blobs(1000), "lda", 60),
}


def fit(config: dict[str, Any], folder: Path) -> tuple[float, float, dict[str, Any]]:
    """Return the command's seconds, its peak memory in GB, and its JSON."""
    (folder / "config.yaml").write_text(json.dumps(config))
    started = time.perf_counter()
    with (folder / "result.json").open("w") as printed:
        command = [sys.executable, "-m", "mlrun", "fit", "config.yaml", "--json", "--no-cache"]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=printed).pid, 0)
    if status:
        raise RuntimeError(f"fit failed on {config}")
    gigabytes = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return time.perf_counter() - started, gigabytes, json.loads((folder / "result.json").read_text())


def error_of(result: dict[str, Any]) -> float:
    score = result["test"][result["metric"]]["value"]
    return 1 - score if result["higher_is_better"] else score


def measure(name: str, options: argparse.Namespace, folder: Path) -> bool:
    """Print one case's figures, and return whether they meet its targets."""
    case = CASES[name]
    table = case.table(options.scale)
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), folder / f"{name}.csv")
    metric = "roc" if table["y"].nunique() == 2 else "log_loss"
    del table
    shared = {"data": {"path": f"{name}.csv", "target": "y"}, "metrics": [metric]}
    plain_model = {"name": case.plain, "defaults": "library"}
    _, _, plain = fit({**shared, "model": plain_model, "cv": {"strategy": "none"}}, folder)
    seconds, gigabytes, result = fit({**shared, "model": options.model, **case.config}, folder)
    warnings = ", ".join(finding["code"] for finding in result["findings"] if finding["level"] == "warning")
    print_row(name, seconds, gigabytes, error_of(result), case.plain, error_of(plain), warnings)
    return seconds <= case.most_seconds and error_of(result) <= TOLERANCE * error_of(plain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join(CASES))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--folder", type=Path, help="Keep the tables and the runs here.")
    options = parser.parse_args()
    print_header("case", "seconds", "peak GB", "error", "plain model", "its error", "warnings")
    with tempfile.TemporaryDirectory() as scratch:
        met = [measure(name, options, options.folder or Path(scratch)) for name in options.only.split(",")]
    sys.exit(not all(met))
