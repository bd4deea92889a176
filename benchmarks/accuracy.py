"""`mlrun tune` in 25 s beside AutoGluon's strongest CPU preset in 100 s, on several splits of each data set."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from harness import DataSet, geometric_mean, print_header, print_row, run_mlrun, run_peer
from scipy import stats

# `auto`'s members and schedule were chosen on other sets than these.
SETS = ("bike_hourly", "credit_default", "spambase", "wine_quality")
SPLITS = 3
CONFIGS = {"tune": {"search": {"time_limit": 25}}, "fit": {}}
PEER_SECONDS = 100
PRESET = "best_v150"


def compare_accuracy(data_set: Callable[[str, int], DataSet], peers: Path, only: list[str]) -> None:
    print_header("data", "split", "AutoGluon, s", "its error", "tune, s", "error ratio", "fit, s", "error ratio")
    names = only or SETS
    ratios = {verb: np.empty((len(names), SPLITS)) for verb in CONFIGS}
    for split, (row, name) in product(range(SPLITS), enumerate(names)):
        data = data_set(name, split)
        theirs, peer = run_peer(peers, "automl.py", data, peer="autogluon", seconds=PEER_SECONDS, preset=PRESET)
        cells = []
        for verb, config in CONFIGS.items():
            ours, result = run_mlrun(verb, data, config)
            ratios[verb][row, split] = result["error"] / peer["error"]
            cells += [ours, f"{ratios[verb][row, split]:.3f}"]
        print_row(name, split, theirs, f"{peer['error']:.5g}", *cells)
    print()
    for verb, by_set in ratios.items():
        low, high = _interval(by_set)
        print(f"{verb}: {geometric_mean(by_set.flat):.3f} of AutoGluon's error ({low:.3f} to {high:.3f}).")


def _interval(ratios_by_set: np.ndarray) -> np.ndarray:
    """A 95% interval of the geometric mean on these data sets, from how the splits of each set differ."""
    logs = np.log(ratios_by_set)
    standard_error = np.sqrt(logs.var(axis=1, ddof=1).mean() / logs.size)
    return np.exp(stats.t.interval(0.95, logs.size - len(logs), logs.mean(), standard_error))
