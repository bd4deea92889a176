"""What ten times the rows, columns, folds or candidates costs a whole `tune` process."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import print_header, print_row

from features_parts.bench import MLRUN, Bench


def _measure(bench: Bench, model: str, rows: int, columns: int, folds: int, candidates: int) -> tuple[float, float]:
    path = Path(f"{rows}-{columns}.csv")
    if not path.exists():
        random = np.random.default_rng(1)
        values = random.normal(size=(columns, rows)).round(4)
        target = values[0] + values[1] * values[2] + random.normal(size=rows) > 0
        pyarrow.csv.write_csv(pa.table({f"x{at}": each for at, each in enumerate(values)} | {"y": target}), path)
    # Neither parameter has a path, so each candidate is a fit of its own.
    params, space = {
        "logistic": ({}, {"preprocessing.outliers.lower": np.linspace(0.001, 0.01, candidates).tolist()}),
        "lightgbm": ({"n_estimators": 10}, {"reg_lambda": np.linspace(1, 2, candidates).tolist()}),
    }[model]
    config = {
        "data": {"path": str(path), "target": "y"},
        "cv": {"folds": folds},
        "preprocessing": {"outliers": "clip" if model == "logistic" else "none"},
        "model": {"name": model, "params": params, "space": space},
        "search": {"strategy": "grid"},
    }
    Path("config.yaml").write_text(json.dumps(config))
    return bench.process(*MLRUN, "tune")


def run(bench: Bench) -> None:
    base = {"rows": bench.rows(40_000), "columns": 10, "folds": 3, "candidates": 2}
    lines = []
    for model in filter(bench.wants, ("logistic", "lightgbm")):
        seconds, peak = _measure(bench, model, **base)
        for name, size in base.items():
            longer, higher = _measure(bench, model, **base | {name: 10 * size})
            label = f"{size:,} to {10 * size:,} {name}"
            lines.append((model, label, seconds, longer, longer / seconds, round(peak), round(higher), higher / peak))
    print("\nWhole processes, so the smaller figures are largely start-up.")
    print_header("model", "change", "before (s)", "after (s)", "ratio", "before (MB)", "after (MB)", "ratio")
    for line in sorted(lines, key=lambda line: -line[4]):
        print_row(*line)
