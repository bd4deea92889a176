"""Scores, counts, durations and parameters as they are shown."""

import math
from collections.abc import Mapping
from typing import Any

UNDEFINED = "-"

# Numbers outside this range are shown to three significant digits.
_SCIENTIFIC_BELOW = 1e-3
_SCIENTIFIC_FROM = 1e9


def number(value: float | None, like: float | None = None) -> str:
    """A score or statistic, with as many digits as can be read at a glance, or with the decimals of `like`."""
    if value is None or math.isnan(value):
        return UNDEFINED
    size = abs(like or value)
    if size >= _SCIENTIFIC_FROM or 0 < size < _SCIENTIFIC_BELOW:
        return f"{value:.3g}"
    # Four decimals under 10, and one fewer for each further digit before the point.
    decimals = 4 if size < 10 else max(0, 4 - int(math.log10(size)))
    return f"{value:z,.{decimals}f}"


def brief(value: float | None) -> str:
    """A number in about seven characters, for tables with many columns of numbers."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    size = abs(value)
    if 1 <= size < 1000:
        return f"{value:.4g}"
    if 1000 <= size < 1e7:
        return f"{value:.0f}"
    return f"{value:.3g}"


def p_value(value: float, decimals: int) -> str:
    """A p-value to so many decimals, or as `<0.001` where it is too small for them."""
    smallest = 10**-decimals
    return f"<{smallest:.{decimals}f}" if value < smallest else f"{value:.{decimals}f}"


def interval(low: float | None, high: float | None) -> str:
    """An interval as `0.81 to 0.93`, or as `0.81 or more` without an upper end."""
    if low is None:
        return UNDEFINED
    if high is None:
        return f"{number(low)} or more"
    # An end near 0 gets the other's decimals, not more of its own.
    larger = max(abs(low), abs(high))
    ends = [number(end, like=larger if abs(end) < _SCIENTIFIC_BELOW else None) for end in (low, high)]
    return " to ".join(ends)


def amount(value: float) -> str:
    """A count of rows, which weights can make fractional."""
    return f"{value:,.0f}" if value == round(value) or value >= 1000 else f"{value:,.4g}"


def duration(seconds: float) -> str:
    """A time as `3.2 s`, or from two minutes as `2 min 5 s`."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes >= 2 else f"{seconds:.1f} s"


def settings(values: Mapping[str, Any]) -> str:
    """Parameters as `name=value`, with long fractions cut short."""
    return ", ".join(f"{name.removeprefix('preprocessing.')}={setting(value)}" for name, value in values.items())


def setting(value: Any) -> str:
    """One parameter's value. A step with options reads as a call, such as `anova(k=50)`."""
    if isinstance(value, Mapping):
        options = {str(name): item for name, item in value.items()}
        name = options.pop("name", "")
        if name and not options:
            return str(name)
        return f"{name}({settings(options)})"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(setting, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
