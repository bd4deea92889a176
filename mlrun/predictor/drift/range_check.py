"""Finds numeric columns with more unusual values than training leads one to expect, and names a likely cause."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array
from mlrun.core.wording import counted, listed, quoted
from mlrun.predictor.drift.profile import FeatureProfile, rows_to_sample
from mlrun.predictor.drift.ranges import LARGE, NONZERO, OUTSIDE, SMALL, Ranges, is_in_zone
from mlrun.predictor.drift.statistics import chance_of_at_least
from mlrun.predictor.drift.tally import Tally

OUTSIDE_RANGE = FindingKind(
    "outside-range",
    "warning",
    "A numeric column has more values outside its training range, or of an unusual size, than chance explains.",
    "Check the units and the source of those rows. If the values are right, train again on data that has such rows.",
)

# About how often a file from the training population may get a warning by chance, over all its columns.
_FALSE_ALARM_RATE = 0.005
# A zone must hold this many times its expected share.
_LEAST_EXCESS = 2.5
# And this share of the values. Some just past the range do less harm than some of another size.
_LEAST_SHARE_OUTSIDE = 0.02
_LEAST_SHARE_OF_A_SIZE = 0.0025
_FEWEST_TRAINING_VALUES = 15
# Further columns are only named.
_MOST_DESCRIBED = 5
# Values this many times the usual size, or that many times smaller, suggest another unit.
_UNIT_RATIO = 8
# One value in this share of a zone's rows suggests a code.
_CODE_SHARE = 0.8
_FEWEST_CODES = 3


@dataclass(frozen=True)
class _Excess:
    """A column's zone that holds too many rows."""

    position: int
    zone: int
    rows: int


class RangeCheck:
    """Checks the columns at `positions`. It keeps a random sample of the new rows, to take its examples from."""

    def __init__(self, profile: FeatureProfile, ranges: Ranges, names: Sequence[str], positions: Sequence[int]) -> None:
        self._profile = profile
        self._ranges = ranges
        self._names = names
        self._positions = list(positions)
        self._sample = np.empty((rows_to_sample(len(names)), len(names)))
        self._rows = 0
        self._random = np.random.default_rng(0)

    def add(self, values: Array) -> None:
        """Offer rows to the sample. This is reservoir sampling, with one draw for each row whatever its batch."""
        numbers = self._rows + np.arange(len(values))
        drawn = (self._random.random(len(values)) * (numbers + 1)).astype(np.intp)
        slots = np.where(numbers < len(self._sample), numbers, drawn)
        is_kept = slots < len(self._sample)
        self._sample[slots[is_kept]] = values[is_kept]
        self._rows += len(values)

    def findings(self, tally: Tally) -> list[Finding]:
        """A warning for each column with too many unusual values among the rows of `tally`, those with most first."""
        excesses = sorted(self._excesses(tally), key=lambda excess: -excess.rows)
        findings = [
            OUTSIDE_RANGE(self._describe(excess), columns=[self._names[excess.position]])
            for excess in excesses[:_MOST_DESCRIBED]
        ]
        if rest := [self._names[excess.position] for excess in excesses[_MOST_DESCRIBED:]]:
            findings.append(OUTSIDE_RANGE(f"There are unusual values in {listed(rest)} too.", columns=rest))
        return findings

    def _excesses(self, tally: Tally) -> list[_Excess]:
        """For each column, the first of its zones that holds too many rows."""
        counts, totals = tally.zone_counts(), tally.zone_totals()
        expected, totals_before = self._ranges.expected, self._ranges.totals
        least_share = np.where(np.arange(counts.shape[1]) == OUTSIDE, _LEAST_SHARE_OUTSIDE, _LEAST_SHARE_OF_A_SIZE)
        least_share = np.maximum(least_share, _LEAST_EXCESS * expected / np.maximum(totals_before, 1))
        is_suspect = (totals_before >= _FEWEST_TRAINING_VALUES) & (counts > least_share * totals)
        if self._profile.shift_in_time is not None:
            # A column with a trend is expected to leave its range, though not to change its size.
            is_suspect[self._profile.shift_in_time > 0, OUTSIDE] = False

        excesses = []
        for position in self._positions:
            for zone in np.flatnonzero(is_suspect[position, :NONZERO]):
                at = (position, zone)
                chance = chance_of_at_least(counts[at], totals[at], expected[at], totals_before[at])
                if chance < _FALSE_ALARM_RATE / len(self._positions):
                    excesses.append(_Excess(position, int(zone), int(counts[at])))
                    break
        return excesses

    def _describe(self, excess: _Excess) -> str:
        intervals = self._ranges.intervals[excess.position]
        limit = _written(intervals[excess.zone, 1], digits=3)
        if excess.zone in LARGE:
            what = f"unusually large, over {limit} in size,"
        elif excess.zone in SMALL:
            what = f"unusually small, under {limit} in size but not 0,"
        else:
            what = "outside its training range of {} to {}".format(*map(_written, intervals[OUTSIDE]))
        share = _written(100 * excess.rows / self._rows, digits=3)
        where = f"{quoted(self._names[excess.position])} is {what} in {counted(excess.rows, 'row')} ({share}%)"

        sampled = self._sample[: self._rows, excess.position]
        unusual = sampled[is_in_zone(sampled, intervals, excess.zone)]
        if not len(unusual):
            return f"{where}."
        example = unusual[np.argsort(np.abs(unusual), kind="stable")[len(unusual) // 2]]
        cause = _likely_cause(example, unusual, self._ranges.usual_size[excess.position])
        return f"{where}, such as {_written(example)}. {cause}"


def _likely_cause(example: float, unusual: Array, usual_size: float) -> str:
    ratio = abs(float(example)) / float(usual_size)
    is_repeated = len(unusual) >= _FEWEST_CODES and np.mean(unusual == example) >= _CODE_SHARE
    if is_repeated:
        return "That one value repeats, so it may be a code for a missing value, or a new level."
    if ratio >= _UNIT_RATIO:
        return f"That is about {_roughly(ratio)} times the usual size: another unit, such as cents for dollars?"
    if 0 < ratio <= 1 / _UNIT_RATIO:
        return f"That is about 1/{_roughly(1 / ratio)} of the usual size: another unit, such as dollars for cents?"
    return "The rows may be of a kind that training lacked, so the model has to extrapolate."


def _roughly(ratio: float) -> str:
    """A ratio as a power of ten if it is within twice that, and otherwise to one digit."""
    exponent = np.log10(ratio)
    is_near_a_power = abs(exponent - np.round(exponent)) <= np.log10(2)
    return _written(float(10 ** np.round(exponent)) if is_near_a_power else ratio, digits=1)


def _written(value: float, digits: int = 7) -> str:
    """A number to so many significant digits, with no exponent unless it is huge or tiny."""
    return f"{float(f'{value:.{digits}g}'):,.15g}"
