"""Decodes the numbers that stand for levels and dates in `Rows`, so that people can read them."""

import numpy as np

from mlrun.core.rows import Feature, iso_date
from mlrun.pipeline.levels import POOLED_LEVEL


def decode_value(value: float, feature: Feature) -> float | str | None:
    """A number, a level's name, a date as text, or None for a missing value."""
    if np.isnan(value):
        return None
    if feature.type == "categorical":
        return level_name(int(value), feature)
    if feature.type == "date":
        return iso_date(value, with_time=True).replace("T", " ").removesuffix(" 00:00:00")
    return float(value)


def level_name(code: int, feature: Feature) -> str:
    """The name of the level with this code. A code past the known levels stands for the pooled ones."""
    return feature.levels[code] if code < len(feature.levels) else POOLED_LEVEL
