"""Scores, counts, durations and parameters as they are shown."""

import math
from collections.abc import Mapping
from typing import Any

UNDEFINED = "-"


def number(value: float | None, like: float | None = None) -> str:
    """A score or statistic, with as many digits as can be read at a glance, or with the decimals of `like`."""
    if value is None or math.isnan(value):
        return UNDEFINED
    size = abs(like or value)
    if size >= 1e9 or 0 < size < 1e-3:
        return f"{value:.3g}"
    decimals = 4 if size < 10 else max(0, 4 - int(math.log10(size)))
    return f"{value:z,.{decimals}f}"


def brief(value: float | None) -> str:
    """In about seven characters, for tables with many columns of numbers."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    size = abs(value)
    return f"{value:.0f}" if 1000 <= size < 1e7 else f"{value:.{4 if 1 <= size < 1000 else 3}g}"


def interval(low: float | None, high: float | None) -> str:
    if low is None:
        return UNDEFINED
    if high is None:
        return f"{number(low)} or more"
    # An end near 0 gets the other's decimals, not more of its own.
    wider = max(abs(low), abs(high))
    return " to ".join(number(end, like=wider if abs(end) < 1e-3 else None) for end in (low, high))


def amount(value: float) -> str:
    """A count of rows, which weights can make fractional."""
    return f"{value:,.0f}" if value == round(value) or value >= 1000 else f"{value:,.4g}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes >= 2 else f"{seconds:.1f} s"


def settings(values: Mapping[str, Any]) -> str:
    """Parameters as `name=value`, with long fractions cut short."""
    return ", ".join(f"{name.removeprefix('preprocessing.')}={setting(value)}" for name, value in values.items())


def setting(value: Any) -> str:
    if isinstance(value, Mapping):
        options = {str(name): item for name, item in value.items()}
        name = options.pop("name", "")
        return f"{name}({settings(options)})" if options or not name else str(name)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(setting, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
