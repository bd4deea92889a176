"""How long `predict --reasons` takes, and how close its approximation comes to converged Shapley values.

Usage: python benchmarks/reasons.py SUITE accuracy|speed [SET ...]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DataSet, prepare, print_header, print_row, run_mlrun

import mlrun
from mlrun.core.threads import available_cores
from mlrun.data.dataset.new_rows import read_new_rows
from mlrun.predictor.predictor import Predictor
from mlrun.predictor.reasons.sampling import sample_shapley

SETS = ("adult", "california_housing", "wine_quality", "ames", "phoneme")
TIMED_ROWS = 100_000
COMPARED_ROWS = 50


def fitted(data: DataSet, model: str) -> Predictor:
    return mlrun.load(data.train.parent / run_mlrun("fit", data, {"model": model})[1]["run"])


def closeness(model: Predictor, frame: pd.DataFrame) -> list[str]:
    """How often the first reason is the true first, or among the true three; and the errors over the true sizes."""
    rows = read_new_rows(frame, model.schema, model.task, labelled=False).rows
    threads = available_cores()
    output = model.output(rows, threads)
    background = model.explainer.method(threads).background
    sampled = [
        sample_shapley(model, rows.take(slice(row, row + 1)), background, explained, threads=threads).contributions
        for row, explained in enumerate(model.explainer.explained_outputs(output))
    ]
    true = np.vstack(sampled)
    found = model.explainer.attribute(rows, output, threads).contributions
    is_first = np.argsort(-np.abs(true), axis=1) == np.abs(found).argmax(axis=1)[:, None]
    error = np.abs(found - true).sum() / np.abs(true).sum()
    return [f"{share:.0%}" for share in (is_first[:, 0].mean(), is_first[:, :3].any(axis=1).mean(), error)]


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def accuracy(sets: list[DataSet]) -> None:
    print_header("data", "same first reason", "first among the true three", "error")
    for data in sets:
        print_row(
            data.name, *closeness(fitted(data, "auto"), pd.read_csv(data.test).sample(COMPARED_ROWS, random_state=0))
        )


def speed(sets: list[DataSet]) -> None:
    print_header("data", "model", "predictions, s", "with reasons, s", "the library's SHAP, s")
    for data in sets:
        frame = pd.read_csv(data.test).sample(TIMED_ROWS, replace=True, random_state=0)
        for name in ("auto", "lightgbm", "xgboost", "catboost"):
            model = fitted(data, name)
            times: list[float | str] = [seconds(partial(model.predict, frame, reasons=count)) for count in (None, 3)]
            if name == "auto":
                times.append("")
            else:
                pipeline = model.explainer.method(1).pipeline
                rows = pipeline.steps.transform(read_new_rows(frame, model.schema, model.task, labelled=False).rows)
                times.append(seconds(partial(pipeline.models[0].shap_values, rows, available_cores())))
            print_row(data.name, name, *times)


if __name__ == "__main__":
    suite, part, *names = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        data_sets = [prepare(Path(suite), name, Path(scratch)) for name in names or SETS]
        {"accuracy": accuracy, "speed": speed}[part](data_sets)
