"""What the default model costs in use, beside one default LightGBM: its time to predict, its size and its error."""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DataSet, geometric_mean, print_header, print_row, run_mlrun, timed

import mlrun

# The limits on `auto`'s cost were worked out on other sets than the first five.
SETS = (
    *("credit_default", "bike_hourly", "wine_quality", "spambase", "diamonds"),
    *("letter", "ames", "phoneme", "california_housing"),
)
ROWS = 100_000
# High enough that no member is left out, and that each saves all its folds' models.
NO_LIMIT = {"name": "auto", "options": {"max_cost": 10_000}}


def predict_seconds(run: Path, new_rows: Path) -> np.ndarray:
    """The seconds of the whole command, and of the better of two calls on a loaded model."""
    command = [sys.executable, "-m", "mlrun", "predict", run, "--data", new_rows, "--output", "out.csv", "--force"]
    whole, _ = timed(command, new_rows.parent)
    model = mlrun.load(run)
    frame = pd.read_csv(new_rows)
    return np.array([whole, min(timeit.repeat(lambda: model.predict(frame), number=1, repeat=2))])


def compare_serving(data_set: Callable[[str], DataSet], only: list[str]) -> None:
    times = ("command / LightGBM's", "in process / LightGBM's")
    print_header("data", "fit, s", "rows a second", "MB", "test error", *times, "error / error without a limit")
    all_ratios = []
    for name in only or SETS:
        data = data_set(name)
        new_rows = data.test.with_name(f"{name}-new.csv")
        pd.read_csv(data.test).sample(ROWS, replace=True, random_state=0).to_csv(new_rows, index=False)
        fit_seconds, auto = run_mlrun("fit", data, {})
        _, lightgbm = run_mlrun("fit", data, {"model": "lightgbm"})
        _, unlimited = run_mlrun("fit", data, {"model": NO_LIMIT})
        run = new_rows.parent / auto["run"]
        seconds = predict_seconds(run, new_rows)
        lightgbm_seconds = predict_seconds(new_rows.parent / lightgbm["run"], new_rows)
        ratios = [*(seconds / lightgbm_seconds), auto["error"] / unlimited["error"]]
        all_ratios.append(ratios)
        megabytes = (run / "model.zip").stat().st_size / 1e6
        print_row(name, fit_seconds, f"{ROWS / seconds[1]:,.0f}", megabytes, f"{auto['error']:.5g}", *_cells(ratios))
    print_row("geometric mean", *[""] * 4, *_cells(list(map(geometric_mean, zip(*all_ratios, strict=True)))))


def _cells(ratios: list[float]) -> list[str]:
    *times, error = ratios
    return [*(f"{ratio:.1f}" for ratio in times), f"{error:.3f}"]
