"""The candidates of a run, best first, and what the winner is made of."""

from collections import Counter

from rich.console import Console

from mlrun.core.wording import counted
from mlrun.render.console import heading, indented, pairs, styled, table
from mlrun.render.numbers import UNDEFINED, duration, number, settings
from mlrun.render.ranking import leaders, ranked
from mlrun.results.run import CandidateResult, FoldScores, RunResult

_TOP = 5
_MOST_SEARCHED = 70


def with_spread(score: FoldScores | None) -> str:
    if score is None:
        return UNDEFINED
    return number(score.mean) + ("" if score.std is None else f" ± {number(score.std, like=score.mean)}")


def show_leaderboard(console: Console, result: RunResult) -> None:
    if len(result.candidates) < 2:
        return
    shown, in_order = leaders(result, _TOP), ranked(result)
    direction = "higher" if result.higher_is_better else "lower"
    heading(console, "Leaderboard", f"{counted(len(result.candidates), 'candidate')}; {direction} is better")
    searched = any(candidate.searched for candidate in shown.values())
    # The searched values need the room that other metrics would take.
    others = [] if searched else [name for name in result.best.cv if name != result.metric][:2]
    score = result.metric if result.task == "clustering" else f"cv {result.metric}"
    last = "searched" if searched else "time"
    board = table("#", "model", score, *others, last, numeric=[0, *range(2, 3 if searched else 4 + len(others))])
    for rank, candidate in shown.items():
        board.add_row(
            str(rank),
            candidate.label,
            with_spread(candidate.cv.get(result.metric)),
            *(number(candidate.cv[name].mean) if name in candidate.cv else UNDEFINED for name in others),
            _searched(candidate, in_order) if searched else duration(candidate.seconds),
            style="bold" if candidate.id == result.best.id else None,
        )
    indented(console, board)
    visible = {candidate.id for candidate in shown.values()}
    rest = Counter[str](candidate.status for candidate in result.candidates if candidate.id not in visible)
    if rest:
        words = {"complete": "more scored", "pruned": "pruned", "failed": "failed", "timeout": "timed out"}
        counts = ", ".join(f"{rest[status]:,} {word}" for status, word in words.items() if status in rest)
        indented(console, styled(f"and {counts}", "dim"))


def _searched(candidate: CandidateResult, in_order: list[CandidateResult]) -> str:
    """Cut short, so the values that set it apart from its model's best come first."""
    leader = next(other for other in in_order if other.label == candidate.label).searched
    text = settings(dict(sorted(candidate.searched.items(), key=lambda item: leader.get(item[0]) == item[1])))
    return text if len(text) <= _MOST_SEARCHED else text[:_MOST_SEARCHED].rsplit(", ", 1)[0] + ", ..."


def show_winner(console: Console, result: RunResult) -> None:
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
        pairs(console, {name: text for name, text in details.items() if text})
    if not best.members:
        return
    scores = {candidate.id: candidate.cv.get(result.metric) for candidate in result.candidates}
    is_weighted = any(member.weight is not None for member in best.members)
    members = table("member", "weight" if is_weighted else "", f"cv {result.metric}", numeric=[1, 2])
    for member in sorted(best.members, key=lambda member: -(member.weight or 0)):
        weight = "" if member.weight is None else f"{member.weight:.2f}"
        members.add_row(member.label, weight, with_spread(scores.get(member.id)))
    indented(console, members)
