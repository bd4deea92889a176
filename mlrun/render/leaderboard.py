"""The candidates of a run, best first, and what the winner is made of."""

from collections import Counter

from rich.console import Console

from mlrun.core.wording import counted
from mlrun.render.console import heading, indented, show_pairs, styled, table
from mlrun.render.numbers import UNDEFINED, duration, number, settings
from mlrun.results.run import CandidateResult, FoldScores, RunResult

_TOP = 5
_MOST_OTHER_METRICS = 2
_SEARCHED_WIDTH = 70
_STATUS_WORDS = {"complete": "more scored", "pruned": "pruned", "failed": "failed", "timeout": "timed out"}
_MOST_BELOW_THE_TOP = 10
APPROXIMATE_NOTE = "~ approximate, from a shared fit (search.exact: true gives each its own)"


def score_with_std(score: FoldScores | None) -> str:
    """A cross-validated score as `0.9120 ± 0.0150`, or only its mean where it has no folds."""
    if score is None:
        return UNDEFINED
    return number(score.mean) + ("" if score.std is None else f" ± {number(score.std, like=score.mean)}")


def marked_score(candidate: CandidateResult, metric: str) -> str:
    """A candidate's cross-validated score, after a `~` if it is approximate."""
    return ("~" if candidate.approximate else "") + score_with_std(candidate.cv.get(metric))


def show_leaderboard(console: Console, result: RunResult) -> None:
    """Print the best candidates and count the rest. A run with one candidate has no leaderboard."""
    if len(result.candidates) < 2:
        return
    shown = leaders(result, _TOP)
    in_order = _rank_candidates(result)
    direction = "higher" if result.higher_is_better else "lower"
    heading(console, "Leaderboard", f"{counted(len(result.candidates), 'candidate')}; {direction} is better")
    score_header = result.metric if result.task == "clustering" else f"cv {result.metric}"
    was_searched = any(candidate.searched for candidate in shown.values())
    if was_searched:
        # The searched values need the room that other metrics and the time would take.
        other_metrics = []
        board = table("#", "model", score_header, "searched", numeric=[0, 2])
    else:
        other_metrics = [name for name in result.best.cv if name != result.metric][:_MOST_OTHER_METRICS]
        headers = ["#", "model", score_header, *other_metrics, "time"]
        board = table(*headers, numeric=[0, *range(2, len(headers))])
    for rank, candidate in shown.items():
        board.add_row(
            str(rank),
            candidate.label,
            marked_score(candidate, result.metric),
            *(number(candidate.cv[name].mean) if name in candidate.cv else UNDEFINED for name in other_metrics),
            _searched_values(candidate, in_order) if was_searched else duration(candidate.seconds),
            style="bold" if candidate.id == result.best.id else None,
        )
    indented(console, board)
    visible = {candidate.id for candidate in shown.values()}
    rest = Counter[str](candidate.status for candidate in result.candidates if candidate.id not in visible)
    if rest:
        counts = ", ".join(f"{rest[status]:,} {words}" for status, words in _STATUS_WORDS.items() if status in rest)
        indented(console, styled(f"and {counts}", "dim"))
    if any(candidate.approximate for candidate in shown.values()):
        indented(console, styled(APPROXIMATE_NOTE, "dim"))


def _searched_values(candidate: CandidateResult, in_order: list[CandidateResult]) -> str:
    """The text may be cut short, so the values that differ from those of the model's best candidate come first."""
    best_values = next(other for other in in_order if other.label == candidate.label).searched
    different_first = sorted(candidate.searched.items(), key=lambda item: best_values.get(item[0]) == item[1])
    text = settings(dict(different_first))
    if len(text) <= _SEARCHED_WIDTH:
        return text
    whole_values = text[:_SEARCHED_WIDTH].rsplit(", ", 1)[0]
    return f"{whole_values}, ..."


def show_winner(console: Console, result: RunResult) -> None:
    """Print the winner's parameters and steps, and its members if it is an ensemble."""
    best = result.best
    heading(console, f"{'Winner' if len(result.candidates) > 1 else 'Model'}: {best.label}")
    details = {
        "params": settings(best.params),
        "options": settings(best.options),
        "steps": settings(best.preprocessing),
    }
    if result.threshold not in (None, 0.5):
        details["threshold"] = f"{result.threshold:.4g}"
    if any(details.values()):
        show_pairs(console, {name: text for name, text in details.items() if text})
    if not best.members:
        return
    scores = {candidate.id: candidate.cv.get(result.metric) for candidate in result.candidates}
    is_weighted = any(member.weight is not None for member in best.members)
    members = table("member", "weight" if is_weighted else "", f"cv {result.metric}", numeric=[1, 2])
    for member in sorted(best.members, key=lambda member: -(member.weight or 0)):
        weight = "" if member.weight is None else f"{member.weight:.2f}"
        members.add_row(member.label, weight, score_with_std(scores.get(member.id)))
    indented(console, members)


def _rank_candidates(result: RunResult) -> list[CandidateResult]:
    """The candidates that have a score, best first. The winner leads its ties."""
    sign = -1 if result.higher_is_better else 1
    means = {
        candidate.id: candidate.cv[result.metric].mean
        for candidate in result.candidates
        if candidate.status == "complete" and result.metric in candidate.cv
    }
    losses = {id_: sign * mean for id_, mean in means.items() if mean is not None}
    scored = (candidate for candidate in result.candidates if candidate.id in losses)
    return sorted(scored, key=lambda candidate: (losses[candidate.id], candidate.id != result.best.id))


def leaders(result: RunResult, top: int) -> dict[int, CandidateResult]:
    """The candidates to show, by rank: the `top` few, the best of each model, and the winner wherever it ranks."""
    shown: dict[int, CandidateResult] = {}
    models = set()
    for rank, candidate in enumerate(_rank_candidates(result), start=1):
        is_best_of_model = candidate.label not in models and len(shown) < top + _MOST_BELOW_THE_TOP
        if rank <= top or is_best_of_model or candidate.id == result.best.id:
            shown[rank] = candidate
            models.add(candidate.label)
    return shown
