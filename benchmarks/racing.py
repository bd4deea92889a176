"""How often racing loses the candidate that full cross-validation would have chosen, by simulation."""

import numpy as np
from harness import print_header, print_row

from mlrun.engine.cv.trials import FoldLosses
from mlrun.search.racing import is_hopeless

CANDIDATES, FOLDS, BLOCKS, BATCH = 20, 5, 8, 4
LEAD, FOLD_NOISE = 0.01, 0.02


def _search(random: np.random.Generator, has_blocks: bool) -> tuple[bool, int]:
    """Whether the winner was lost, and the number of fits."""
    means = np.where(np.arange(CANDIDATES) == random.integers(CANDIDATES), -LEAD, 0.0)
    blocks = means[:, None, None] + random.normal(0, FOLD_NOISE * BLOCKS**0.5, (CANDIDATES, FOLDS, BLOCKS))
    losses = blocks.mean(axis=2)

    def evidence(candidate: int, folds: int) -> FoldLosses:
        return FoldLosses(losses[candidate, :folds].tolist(), blocks[candidate, 0].tolist() if has_blocks else [])

    finished: list[int] = []
    fits = 0
    for start in range(0, CANDIDATES, BATCH):
        leader = min(finished, key=lambda each: losses[each].mean(), default=None)
        for candidate in range(start, start + BATCH):
            looks = () if leader is None else (1, 3, 4)
            stop = next((n for n in looks if is_hopeless(evidence(candidate, n), evidence(leader, FOLDS))), FOLDS)
            fits += stop
            finished += [candidate] * (stop == FOLDS)
    return losses.mean(axis=1).argmin() not in finished, fits


def simulate_racing(searches: int = 4000) -> None:
    print_header("evidence", "winner lost", "fits, of full CV's")
    for has_blocks in (False, True):
        random = np.random.default_rng(0)
        lost, fits = np.mean([_search(random, has_blocks) for _ in range(searches)], axis=0)
        label = "folds, and blocks of the first" if has_blocks else "folds"
        print_row(label, f"{lost:.1%}", f"{fits / (CANDIDATES * FOLDS):.0%}")
