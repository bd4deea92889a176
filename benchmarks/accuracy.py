"""`mlrun tune` in 25 s beside AutoGluon's strongest CPU preset in 100 s, on several splits of each data set."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import DataSet, geometric_mean, print_header, print_row, run_mlrun, run_peer
from scipy import stats

# `auto`'s members and schedule were chosen on other sets than these.
SETS = ("bike_hourly", "credit_default", "spambase", "wine_quality")
SPLITS = 3
OUR_SECONDS = 25
PEER_SECONDS = 100
PRESET = "best_v150"


def compare_accuracy(data_set: Callable[[str, int], DataSet], peers: Path, only: list[str]) -> None:
    print_header("data", "split", "AutoGluon, s", "its error", "tune, s", "error ratio", "fit, s", "error ratio")
    ratios: dict[str, list[list[float]]] = {"tune": [], "fit": []}
    for name in only or SETS:
        for by_set in ratios.values():
            by_set.append([])
        for split in range(SPLITS):
            data = data_set(name, split)
            theirs, peer = run_peer(peers, "automl.py", data, peer="autogluon", seconds=PEER_SECONDS, preset=PRESET)
            cells = []
            for verb, config in {"tune": {"search": {"time_limit": OUR_SECONDS}}, "fit": {}}.items():
                ours, result = run_mlrun(verb, data, config)
                ratios[verb][-1].append(result["error"] / peer["error"])
                cells += [ours, f"{ratios[verb][-1][-1]:.3f}"]
            print_row(name, split, theirs, f"{peer['error']:.5g}", *cells)
    print()
    for verb, by_set in ratios.items():
        low, high = _interval(by_set)
        print(f"{verb}: {geometric_mean(np.ravel(by_set)):.3f} of AutoGluon's error ({low:.3f} to {high:.3f}).")


def _interval(ratios_by_set: list[list[float]]) -> np.ndarray:
    """A 95% interval of the geometric mean on these data sets, from how the splits of each set differ."""
    logs = np.log(ratios_by_set)
    standard_error = np.sqrt(logs.var(axis=1, ddof=1).mean() / logs.size)
    return np.exp(stats.t.interval(0.95, logs.size - len(logs), logs.mean(), standard_error))
