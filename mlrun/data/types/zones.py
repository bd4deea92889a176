"""Keeps a column's times in one time zone, whichever file they come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta, timezone

import numpy as np

from mlrun.core.rows import Array

# The zone of a column whose times are written with different offsets. They do not tell when the clocks change.
SEVERAL_OFFSETS = "several offsets"
_DAY_SECONDS = 86_400


@dataclass(frozen=True, eq=False)
class Times:
    """Seconds since 1970, and what was written of their zone. A time without a zone counts as if it were in UTC."""

    seconds: Array
    # For text: each time's seconds ahead of UTC, with NaN where it has no zone. None stands for all NaN.
    offsets: Array | None = None
    # For typed timestamps: the zone of them all, such as Europe/Berlin.
    declared_zone: str | None = None

    @classmethod
    def concatenate(cls, parts: Sequence["Times"]) -> "Times":
        """Join the batches of one column."""
        if len(parts) == 1:
            return parts[0]
        offsets = None
        if any(part.offsets is not None for part in parts):
            offsets = np.concatenate([part.each_offset() for part in parts])
        return cls(np.concatenate([part.seconds for part in parts]), offsets, parts[0].declared_zone)

    @property
    def zone(self) -> str | None:
        """The zone's name, its offset as `UTC+09:00`, or `SEVERAL_OFFSETS`. None if no time has a zone."""
        if self.offsets is None or np.isnan(self.offsets).all():
            return self.declared_zone
        if self.lacks_zone.sum() > np.isfinite(self.offsets).sum():
            # A few offsets among plain times do not speak for the column.
            return "UTC"
        offset = np.nanmin(self.offsets)
        is_one_zone = offset == np.nanmax(self.offsets) and abs(offset) < _DAY_SECONDS
        return str(timezone(timedelta(seconds=offset))) if is_one_zone else SEVERAL_OFFSETS

    @property
    def lacks_zone(self) -> Array:
        """A mask of the times that have no zone."""
        return np.isnan(self.each_offset()) & ~np.isnan(self.seconds) & (self.declared_zone is None)

    def on_the_clock(self) -> Array:
        """The seconds that the times would have without their zones: 12:00+09:00 is 12:00."""
        if self.declared_zone:
            return _to_clock(self.seconds, self.declared_zone)
        return self.seconds if self.offsets is None else self.seconds + np.nan_to_num(self.offsets)

    def assuming(self, zone: str) -> Array:
        """The seconds in UTC, if the times that have no zone are in this one."""
        lacks_zone = self.lacks_zone
        if zone == "UTC" or not lacks_zone.any():
            return self.seconds
        return np.where(lacks_zone, _from_clock(self.seconds, zone), self.seconds)

    def each_offset(self) -> Array:
        """`offsets`, as an array even where no time has one."""
        return np.full(len(self.seconds), np.nan) if self.offsets is None else self.offsets


def _to_clock(seconds: Array, zone: str) -> Array:
    import pandas as pd

    moments = pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"))
    return seconds + (moments.tz_localize("UTC").tz_convert(zone).tz_localize(None) - moments).total_seconds().values


def _from_clock(seconds: Array, zone: str) -> Array:
    import pandas as pd

    clock = pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"))
    # Of an hour that comes twice the first is taken, and an hour that the clocks skip counts as its end.
    moments = clock.tz_localize(zone, ambiguous=np.ones(len(clock), bool), nonexistent="shift_forward")
    return seconds + (moments.tz_convert(None) - clock).total_seconds().values
