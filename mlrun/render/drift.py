"""The table of drift that `predict` and `evaluate --data` show."""

from collections.abc import Sequence

from rich.console import Console

from mlrun.render.console import heading, indented, show_rest, styled, table
from mlrun.render.numbers import UNDEFINED
from mlrun.results.drift import ColumnDrift

_FEWEST_COLUMNS = 5
_MOST_COLUMNS = 12
# With fewer rows, chance alone gives an index of 0.1 or more.
_ROWS_FOR_A_STEADY_INDEX = 100
_SMALLEST_SHOWN_SHARE = 0.001


def drift_rows(drift: Sequence[ColumnDrift], rows: int) -> list[list[str]]:
    """The table of the scores and the worst columns, headers first. For few rows it is empty unless any is flagged."""
    flagged = sum(each.flagged for each in drift if each.kind != "score")
    if not drift or (rows < _ROWS_FOR_A_STEADY_INDEX and not any(each.flagged for each in drift)):
        return []
    scores = sum(each.kind == "score" for each in drift)
    shown = drift[: scores + min(max(flagged, _FEWEST_COLUMNS), _MOST_COLUMNS)]
    body = [[each.column, f"{each.psi:.3f}", _share(each.outside_range), _note(each)] for each in shown]
    return [["column", "PSI", "outside range", "note"], *body]


def show_drift(console: Console, drift: Sequence[ColumnDrift], rows: int) -> None:
    """Print the table of drift for so many new rows."""
    if not (cells := drift_rows(drift, rows)):
        return
    headers, *body = cells
    heading(console, "Drift", "from the training rows")
    listed = table(*headers, numeric=[1, 2])
    for each, (*numbers, note) in zip(drift, body, strict=False):
        listed.add_row(*numbers, styled(note, "yellow" if each.flagged else "dim"))
    indented(console, listed)
    show_rest(console, len(drift) - len(body))


def _share(share: float | None) -> str:
    if share is None:
        return UNDEFINED
    return f"<{_SMALLEST_SHOWN_SHARE:.1%}" if 0 < share < _SMALLEST_SHOWN_SHARE else f"{share:.1%}"


def _note(drift: ColumnDrift) -> str:
    what = {"score": "the model's output", "text": "by length", "date": "a date"}.get(drift.kind)
    return ", ".join(filter(None, [what, "see the findings" if drift.flagged else None]))
