"""The order of a run's candidates, and which of them a leaderboard shows."""

from mlrun.results.run import CandidateResult, RunResult

_MOST_BELOW_THE_TOP = 10


def ranked(result: RunResult) -> list[CandidateResult]:
    """Those with a score, best first. The winner leads its ties."""
    sign = -1 if result.higher_is_better else 1
    means = {
        candidate.id: candidate.cv[result.metric].mean
        for candidate in result.candidates
        if candidate.status == "complete" and result.metric in candidate.cv
    }
    order = {identity: sign * mean for identity, mean in means.items() if mean is not None}
    scored = (candidate for candidate in result.candidates if candidate.id in order)
    return sorted(scored, key=lambda candidate: (order[candidate.id], candidate.id != result.best.id))


def leaders(result: RunResult, top: int) -> dict[int, CandidateResult]:
    """By rank: the `top` few, the best of each model, and the winner wherever `one_se` has left it."""
    shown: dict[int, CandidateResult] = {}
    models = set()
    for rank, candidate in enumerate(ranked(result), start=1):
        is_new = candidate.label not in models and len(shown) < top + _MOST_BELOW_THE_TOP
        if rank <= top or is_new or candidate.id == result.best.id:
            shown[rank] = candidate
            models.add(candidate.label)
    return shown
