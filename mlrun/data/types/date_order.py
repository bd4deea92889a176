"""What a column's values show about the order of day, month and year in dates such as 01/02/2020 and 21/03/14."""

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.types.cells import Distinct, matches, select
from mlrun.data.types.centuries import years_of
from mlrun.data.types.dates import DateOrder, ParsedDates

# Fewer values than these can fall into a pattern, or into order, by chance.
_MIN_PATTERN_VALUES = 5
_MIN_SORTED_VALUES = 12
# Up to this share of the values may be mistyped. 31/02/21 is no date with the day first, but it is in 2031.
_MAX_TYPO_SHARE = 0.05
# Days of the month that are taken for years spread over at least this many.
_SPAN_OF_DAYS = 25

_YEAR_LAST: tuple[DateOrder, ...] = ("day first", "month first")


def possible_orders(parsed: ParsedDates, *, may_be_year_first: bool = True) -> tuple[DateOrder, ...]:
    """The orders that the values leave open."""
    failures = {order: int(np.isnan(seconds).sum()) for order, seconds in parsed.by_order.items()}
    fewest = min(failures[order] for order in _YEAR_LAST)
    orders = tuple(order for order in _YEAR_LAST if failures[order] == fewest)
    count = len(parsed.valid)
    lead = fewest - failures["year first"]
    typos = _MAX_TYPO_SHARE * count
    if not may_be_year_first or not (parsed.may_begin_with_year & parsed.valid).any() or lead < -typos:
        return orders
    if fewest == count or lead > max(typos, 1):
        return ("year first",)
    return (*orders, "year first") if _suggests_year_first(parsed, orders) else orders


def evident_order(parsed: ParsedDates) -> DateOrder | None:
    """The one order that the values allow, if there is only one."""
    first, *others = possible_orders(parsed)
    return None if others else first


def _suggests_year_first(parsed: ParsedDates, rivals: tuple[DateOrder, ...]) -> bool:
    """Nearly every dd/mm/yy is a yy/mm/dd too, so that reading counts only where it makes at least as much sense."""
    seconds = parsed.by_order["year first"]
    span = _span_in_years(seconds)
    rival_span = _span_in_years(parsed.by_order[rivals[0]])
    if span < rival_span or (span == rival_span and len(seconds) >= _MIN_PATTERN_VALUES):
        return True
    # A monthly series repeats its day, which makes the wrong reading the shorter one.
    rival_sorts = any(_is_sorted(parsed.by_order[order]) for order in rivals)
    sorts_alone = len(seconds) >= _MIN_SORTED_VALUES and _is_sorted(seconds) and not rival_sorts
    return span < _SPAN_OF_DAYS and (_is_monthly(seconds) or sorts_alone)


def infer_order(
    cells: Distinct, parsed: ParsedDates, orders: tuple[DateOrder, ...], *, from_rows: bool
) -> tuple[DateOrder, str] | None:
    """The one of `orders` that the dates' form or, with `from_rows`, their pattern shows, and the reason for it."""
    if "year first" not in orders and matches(select(cells.values, parsed.ambiguous(orders)), r"^\d+\. ?\d+\.").all():
        return "day first", "dates with dots are written that way"
    if not from_rows:
        return None
    monthly = [order for order in orders if _is_monthly(parsed.by_order[order])]
    if len(monthly) == 1:
        return monthly[0], "that makes every date the first or last of a month"
    sorting = [order for order in orders if _is_sorted(cells.per_row(parsed.by_order[order]))]
    if len(sorting) != 1 or len(cells) < _MIN_SORTED_VALUES:
        return None
    # Sorting any dates as text puts them in order by the year first, so that takes more: days where the years would be.
    if sorting == ["year first"] and _span_in_years(parsed.by_order[orders[0]]) < _SPAN_OF_DAYS:
        return None
    return sorting[0], "only that puts the rows in order of time"


def _span_in_years(seconds: Array) -> int:
    known = seconds[~np.isnan(seconds)]
    return int(np.ptp(years_of(known))) if len(known) else 0


def _is_monthly(seconds: Array) -> bool:
    """Whether all are firsts, or all ends, of months in several years. In one year they could be days of January."""
    days = np.unique(seconds[~np.isnan(seconds)].astype("datetime64[s]").astype("datetime64[D]"))
    are_firsts = [(each == each.astype("datetime64[M]")).all() for each in (days, days + np.timedelta64(1, "D"))]
    return any(are_firsts) and len(days) >= _MIN_PATTERN_VALUES and _span_in_years(seconds) > 0


def _is_sorted(seconds: Array) -> bool:
    steps = np.diff(seconds[~np.isnan(seconds)])
    return bool((steps >= 0).all() or (steps <= 0).all())
