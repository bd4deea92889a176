"""How well `evaluate --data` tells training rows from new rows that equal them by chance."""

from pathlib import Path

import numpy as np

from mlrun.data.dataset.overlap import find_training_rows

_ROWS = 1000
# How much training rows may lift the accuracy of a model that memorises them, and how often new rows may be doubted.
_MOST_LIFT = 0.01
_MOST_FALSE_ALARMS = 0.02
# With fewer combinations than this, a shuffled file looks like new rows whatever it holds. It has no target.
_FEWEST_TO_TELL = 50


def _sample(rng: np.random.Generator, chances: np.ndarray, rows: int) -> np.ndarray:
    """Each row is 2 * its combination of features + a target of pure noise, which serves as its hash too."""
    return 2 * rng.choice(len(chances), rows, p=chances) + rng.integers(2, size=rows)


def _draw(rng: np.random.Generator, combinations: int) -> dict[str, tuple[float, float, bool]]:
    """For each kind of file: the accuracy on all rows, that on the rows kept, and whether any were left out."""
    chances = rng.dirichlet(np.ones(combinations))
    old, new = _sample(rng, chances, _ROWS), _sample(rng, chances, _ROWS // 2)
    answers = np.bincount(old, minlength=2 * combinations).reshape(-1, 2).argmax(axis=1)
    files = {
        "new rows": new,
        "grown": np.concatenate([old, new]),
        "grown, shuffled": rng.permutation(np.concatenate([old, new])),
        "latest half, grown": np.concatenate([old[_ROWS // 2 :], new]),
        "half, grown, shuffled": rng.permutation(np.concatenate([old[_ROWS // 2 :], new])),
    }
    found = {}
    for name, rows in files.items():
        is_training = find_training_rows(rows.astype(np.uint64), old.astype(np.uint64), np.ones(_ROWS, bool))
        is_right = answers[rows // 2] == rows % 2
        found[name] = is_right.mean(), is_right[~is_training].mean(), is_training.any()
    return found


def main(data: Path | None, draws: int) -> bool:
    """Print the accuracy of a model that memorises noise, whose true accuracy is 0.5. It needs no `data`."""
    rng, held = np.random.default_rng(0), True
    print("| feature combinations | file | all rows | rows kept | files with rows left out |\n|---|---|---|---|---|")
    for combinations in (8, 50, 300, 3000):
        results = [_draw(rng, combinations) for _ in range(draws)]
        for name in results[0]:
            before, after, alarms = np.mean([result[name] for result in results], axis=0)
            print(f"| {combinations} | {name} | {before:.3f} | {after:.3f} | {alarms:.1%} |")
            if "shuffled" in name and combinations < _FEWEST_TO_TELL:
                continue
            held &= after <= 0.5 + _MOST_LIFT and (name != "new rows" or alarms <= _MOST_FALSE_ALARMS)
    return bool(held)
