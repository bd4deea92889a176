"""The numbers that stand for levels and dates in `Rows`, as people read them."""

import numpy as np

from mlrun.core.rows import Feature
from mlrun.pipeline.levels import POOLED_LEVEL


def readable(value: float, feature: Feature) -> float | str | None:
    if np.isnan(value):
        return None
    if feature.type == "categorical":
        return level_name(int(value), feature)
    if feature.type == "date":
        return iso_date(value, with_time=True).replace("T", " ").removesuffix(" 00:00:00")
    return float(value)


def level_name(code: int, feature: Feature) -> str:
    return feature.levels[code] if code < len(feature.levels) else POOLED_LEVEL


def iso_date(seconds: float, *, with_time: bool = False) -> str:
    return str(np.datetime_as_string(np.datetime64(int(np.floor(seconds)), "s"), "s" if with_time else "D"))
