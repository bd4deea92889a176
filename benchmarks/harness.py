"""Prepares a suite's data sets once for every contestant, and times whole processes."""

import itertools
import json
import math
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

FIRST_METRIC = {"binary": "roc", "multiclass": "log_loss", "regression": "rmse"}

_NUMBERS = itertools.count()


@dataclass(frozen=True)
class DataSet:
    name: str
    task: str
    train: Path
    test: Path


def prepare(suite: Path, name: str, scratch: Path, split: int = 0) -> DataSet:
    """An 80/20 split with five given folds. `suite` has an index.yaml with each set's file, task, target, id_columns
    and leak_columns. Names and labels are made plain, since some peers refuse odd ones."""
    entry = yaml.safe_load((suite / "index.yaml").read_text())[name]
    table = pd.read_csv(suite / entry["file"], keep_default_na=False, na_values=[""]).dropna(subset=entry["target"])
    # Only mlrun would make features of a date, and the contestants must see the same ones.
    dates = [entry["time"]] if "time" in entry else []
    # Copies of a row on both sides of a split would reward memorising.
    table = table.drop(columns=entry["id_columns"] + entry["leak_columns"] + dates).drop_duplicates()
    target = table.pop(entry["target"])
    table = table.loc[:, table.nunique() > 1]
    table.columns = [f"x{position}" for position in range(table.shape[1])]
    table = table.fillna(dict.fromkeys(table.select_dtypes(exclude="number"), "absent"))
    order = np.random.default_rng(split).permutation(len(table))
    if entry["task"] != "regression":
        target = target.map({label: code for code, label in enumerate(target.value_counts().index)})
        order = order[np.argsort(target.to_numpy()[order], kind="stable")]
    turn = np.argsort(order)
    table = table.assign(target=target, fold=(turn - turn // 5) % 5)
    data = DataSet(name, entry["task"], *(scratch / f"{name}-{split}-{part}.csv" for part in ("train", "test")))
    table[turn % 5 != 4].to_csv(data.train, index=False)
    table[turn % 5 == 4].to_csv(data.test, index=False)
    return data


def timed(command: Sequence[Any], folder: Path) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run([*map(str, command)], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return time.perf_counter() - started, done.stdout


def empty_cache(folder: Path) -> None:
    """Make the next command in `folder` a first run, which reuses nothing and pays for filling the cache."""
    shutil.rmtree(folder / "runs" / ".cache", ignore_errors=True)


def run_mlrun(
    verb: str, data: DataSet, config: dict[str, Any], *, given_folds: bool = False, cold: bool = True
) -> tuple[float, Any]:
    """The whole command's seconds and its JSON, with the test error under `error`."""
    metric = FIRST_METRIC[data.task]
    settings = {
        "task": "regression" if data.task == "regression" else "classification",
        "data": {"path": str(data.train), "test_path": str(data.test), "target": "target", "duplicates": "keep"},
        "metrics": [metric],
        **config,
    }
    if given_folds:
        settings["cv"] = {"fold_column": "fold"}
    else:
        settings["data"]["drop"] = ["fold"]
    path = data.train.with_name(f"config-{next(_NUMBERS)}.yaml")
    path.write_text(json.dumps(settings))
    if cold:
        empty_cache(path.parent)
    seconds, printed = timed([sys.executable, "-m", "mlrun", verb, path, "--json"], path.parent)
    result = json.loads(printed)
    score = result["test"][metric]["value"]
    return seconds, {**result, "error": 1 - score if data.task == "binary" else score}


def run_peer(python: Path, script: str, data: DataSet, **job: Any) -> tuple[float, Any]:
    path = data.train.with_name(f"job-{next(_NUMBERS)}.json")
    answer = path.with_name(f"answer-{path.name}")
    files = {"train": str(data.train), "test": str(data.test), "answer": str(answer)}
    path.write_text(json.dumps({"task": data.task, **files, **job}))
    seconds, _ = timed([python, Path(__file__).absolute().parent / "peers" / script, path], path.parent)
    return seconds, json.loads(answer.read_text())


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))


def print_row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
