"""How often `no-better-than-baseline` is raised on noise and on a modest signal, and whether CV on noise is marked."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mlrun
from mlrun.results.run import RunResult

_ROWS, _COLUMNS = 600, 8
# The slope of the log-odds on one column. The best possible AUC is then 0.74, and a booster reaches about 0.70.
_MODEST_SLOPE = 1.0
# Each draw is a whole search.
_MOST_DRAWS = 40
_LEAST_WARNED_ON_NOISE, _MOST_WARNED_ON_SIGNAL = 0.85, 0.15
_CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "tune lightgbm": ("tune", {"model": "lightgbm", "search": {"trials": 20}}),
    "tune lightgbm, no test set": ("tune", {"model": "lightgbm", "search": {"trials": 20}, "split": {"test_size": 0}}),
    "fit lightgbm": ("fit", {"model": "lightgbm"}),
    "fit auto": ("fit", {}),
}


def run(case: str, slope: float, seed: int) -> RunResult:
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(_ROWS, _COLUMNS))).add_prefix("x")
    frame["y"] = (slope * frame.x0 + rng.logistic(size=_ROWS) > 0).astype(int)
    command, settings = _CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        config = {"data": {"target": "y"}, **settings}
        return getattr(mlrun, command)(config, data=frame, out=Path(folder, "run"), jobs=1)


def share_warned(results: list[RunResult]) -> float:
    return float(np.mean([any(each.code == "no-better-than-baseline" for each in run.findings) for run in results]))


def main(data: Path | None, draws: int) -> bool:
    """The tables are simulated, so `data` is not read."""
    seeds, held = range(min(draws, _MOST_DRAWS)), True
    print(f"{'case':28} {'noise: warned':>14} {'cv roc':>7} {'marked':>7} {'signal: warned':>15} {'cv roc':>7}")
    for case in _CASES:
        noise, signal = ([run(case, slope, seed) for seed in seeds] for slope in (0.0, _MODEST_SLOPE))
        noise_roc, signal_roc = (np.mean([each.best.cv["roc"].mean for each in runs]) for runs in (noise, signal))
        marked = np.mean([each.optimistic for each in noise])
        on_noise, on_signal = share_warned(noise), share_warned(signal)
        print(f"{case:28} {on_noise:14.0%} {noise_roc:7.3f} {marked:7.0%} {on_signal:15.0%} {signal_roc:7.3f}")
        held &= bool(on_noise >= _LEAST_WARNED_ON_NOISE and on_signal <= _MOST_WARNED_ON_SIGNAL and marked == 1)
    return held
