"""Tree settings that follow from the size of the table, whichever library grows the trees."""

from mlrun.config.settings import Range
from mlrun.models.declaration import Problem


def is_small(problem: Problem) -> bool:
    """Whether small leaves and much randomness do best on this table. On a larger one they mostly cost rounds."""
    return problem.rows < 10_000


def by_table_size(problem: Problem, small: int, medium: int, large: int) -> int:
    """One of three values: for under 2,000 rows, for under 100,000, and for more."""
    if problem.rows < 2000:
        return small
    return medium if problem.rows < 100_000 else large


def leaf_rows(problem: Problem) -> int:
    """The fewest rows in a leaf by default: few enough that a small table, or each of its classes, can be split."""
    return max(2, min(20, problem.rows // (10 * max(2, len(problem.task.classes)))))


def column_count(problem: Problem) -> int:
    """A guess at the number of features after preprocessing."""
    return len(problem.features) + 1000 * len(problem.text_columns)


def has_text_and_columns(problem: Problem) -> bool:
    """Whether a few ordinary columns stand among a text's many terms, where sampling the columns would hide them."""
    return bool(problem.text_columns and problem.features)


def share_by_width(problem: Problem, factor: float) -> float:
    """A share of the columns that falls as they grow in number. Wide tables gain speed and accuracy from that."""
    columns = column_count(problem)
    usual = 1.0 if columns < 6 else min(0.8, max(0.1, 4 / columns**0.5))
    return round(min(1.0, factor * usual), 3)


def column_share(problem: Problem, factor: float = 1.0) -> float:
    """The share of the columns that each of a booster's trees sees."""
    return 1.0 if has_text_and_columns(problem) else share_by_width(problem, factor)


def column_shares(problem: Problem) -> Range:
    """The range to search for the share of the columns that each tree sees."""
    low = 0.5 if has_text_and_columns(problem) else column_share(problem, 0.25)
    return Range(low=low, high=column_share(problem, 2))
