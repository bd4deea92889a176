"""Sentinels: numbers such as -999 that stand for "not measured". They are read as missing values."""

import re
from collections.abc import Mapping

import numpy as np

from mlrun.config.data_settings import Data
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array
from mlrun.core.wording import counted, listed
from mlrun.data.dataset.roles import Roles
from mlrun.data.dataset.target import are_few_whole_numbers
from mlrun.data.names import Names
from mlrun.data.types.column import Column

SENTINEL = FindingKind(
    "suspected-sentinel",
    "warning",
    "One round number lies far outside a column's other values, and may stand for a missing value. "
    "In the target it stops `fit` and `tune`.",
    "Say which it is under data.sentinels: the number if it means missing, or keep if it is a real value.",
)
SENTINEL_AS_MISSING = FindingKind(
    "sentinel-as-missing",
    "info",
    "A number such as -999, or -1 among positive values, was read as missing. Later files are read the same way.",
    "If it is a real value, set data.sentinels to keep, for that column or for all.",
)

# -1, -9, -99, -998, -888, -200, -99.9; 99, 997, 888, 999.9.
_CODE = re.compile(r"-[19]|-?(9+[789]|8{3,}|7{3,}|9{2,}\.9+)|-(88|77|9\.9+|[1-9]0{2,})")
# These are codes even among the other values, where they recur more often than their neighbours.
_PLAINEST_CODE = re.compile(r"-9{3,}(\.9+)?")
_MOST_CODES_A_SIDE = 3
_FEWEST_REPEATS = 3
_FEWEST_VALUES = 20
# With fewer different values, -1 is a point of a scale such as -1, 0, 1.
_FEWEST_DISTINCT_BESIDE_MINUS_ONE = 6
# How far a code lies from the other values, in multiples of their range.
_APART, _FAR_APART = 2, 10
# A column whose range is this many times the distance from its minimum to its mean has a long tail.
_LONG_TAIL = 5
_RARE = 0.02


def resolve_sentinels(
    columns: Mapping[str, Column], roles: Roles, settings: Data, file_columns: list[str]
) -> tuple[dict[str, Column], list[Finding]]:
    """The columns with their sentinels made missing. Each column is judged alone, never by its bearing on the target.

    A target is changed only where `data.sentinels` says so: losing its rows may be as wrong as learning from them.
    """
    if settings.sentinels == "keep":
        return dict(columns), []
    given = _given(settings, columns, file_columns)
    resolved = dict(columns) | {name: columns[name].without_sentinels(codes) for name, codes in given.items()}
    # A time of -999 is as unknown as any other measurement of -999.
    settled = {*given, *(name for name in roles.special if name not in (roles.time, roles.time_within))}
    as_missing: dict[float, list[str]] = {}
    doubted: dict[float, list[str]] = {}
    features = set(roles.candidates)
    for name, column in columns.items():
        if name in settled or column.type != "numeric":
            continue
        certain, doubtful = find_sentinels(column.values)
        # Dropped columns are read alike, so that dropping one changes no split.
        resolved[name] = column.without_sentinels(certain)
        if name not in features:
            continue
        for code in certain:
            as_missing.setdefault(code, []).append(name)
        for code in doubtful:
            doubted.setdefault(code, []).append(name)
    findings = [_read_as_missing(code, names) for code, names in as_missing.items()]
    findings += [
        SENTINEL(f"{_written(code)} looks like a code for missing in {listed(names)}.", columns=names)
        for code, names in doubted.items()
    ]
    if roles.target and not roles.is_clustering and roles.target not in given:
        findings += _check_target(columns[roles.target])
    return resolved, findings


def _given(settings: Data, columns: Mapping[str, Column], file_columns: list[str]) -> dict[str, tuple[float, ...]]:
    """The sentinels that the config lists, for the columns that were read."""
    if isinstance(settings.sentinels, str):
        return {}
    names, given = Names(file_columns), {}
    for typed, codes in settings.sentinels.items():
        key = f"data.sentinels.{typed}"
        name = names.find(typed, key)
        if name not in columns:
            continue
        if codes != "keep" and columns[name].type != "numeric":
            raise ConfigError(f"'{name}' is not numeric.", hint="List the spelling in data.missing instead.", key=key)
        given[name] = () if isinstance(codes, str) else tuple(codes)
    return given


def _read_as_missing(code: float, names: list[str]) -> Finding:
    undoing = f"{{{names[0]}: keep}}" if len(names) == 1 else "keep"
    message = f"Read {_written(code)} as missing in {listed(names)} (data.sentinels: {undoing} undoes it)."
    return SENTINEL_AS_MISSING(message, columns=names)


def _check_target(target: Column) -> list[Finding]:
    if target.type != "numeric":
        return []
    certain, doubtful = find_sentinels(target.values)
    codes = certain or doubtful
    if codes and are_few_whole_numbers(target.values):
        # Among class numbers, 99 or -1 is as likely to be the class "other".
        codes = tuple(code for code in codes if code < -1)
    if not codes:
        return []
    name, written = target.name, ", ".join(map(_written, codes))
    rows = counted(int(np.isin(target.values, codes).sum()), "row")
    advice = (
        f"If it means missing, set data.sentinels: {{{name}: [{written}]}} to leave those rows out, "
        f"or data.missing: [{written}] for every column. If it is a real value, set data.sentinels: {{{name}: keep}}."
    )
    message = f"{written} looks like a code for missing in the target '{name}' ({rows})."
    return [SENTINEL(message, columns=[name], advice=advice, stops=bool(certain))]


def find_sentinels(numbers: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The numbers in a column that stand for a missing value, and those that only may."""
    lowest, highest = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    # The extremes rule out nearly every column, without sorting it.
    if not (lowest <= -999 or highest == np.inf or _is_code(lowest) or _is_code(highest)):
        return (), ()
    distinct, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if counts.sum() < _FEWEST_VALUES:
        return (), ()
    low = _leading_codes(distinct[distinct < 0])
    high = _leading_codes(distinct[distinct > 0][::-1])
    # The innermost candidates may be ordinary values, such as -1 beside -999, so each is given back in turn.
    end = len(distinct) - high
    while low and not _is_sentinel_below(distinct[low - 1 : end], counts[low - 1 : end], counts[:low].sum()):
        low -= 1
    doubtful: tuple[float, ...] = ()
    while high:
        end = len(distinct) - high
        distance = _distance(distinct[end], distinct[low:end])
        recurs = counts[end:].sum() >= _FEWEST_REPEATS
        if distance > _FAR_APART:
            break
        if recurs and distance > _APART:
            # A few rows of a long tail of amounts may really reach a cap such as 99999.
            is_rare = counts[end:].sum() < _RARE * counts.sum()
            if not (is_rare and _has_long_tail(distinct[low:end], counts[low:end])):
                break
            doubtful = tuple(distinct[end:].tolist())
        high -= 1
    certain = {*distinct[:low].tolist(), *distinct[len(distinct) - high :].tolist(), *_spikes(distinct, counts)}
    return tuple(sorted(certain)), tuple(code for code in doubtful if code not in certain)


def _written(code: float) -> str:
    return f"{code:.15g}"


def _is_code(number: float) -> bool:
    # Parquet's 32-bit floats hold -99.9 only to seven digits.
    return any(_CODE.fullmatch(written) for written in (_written(number), f"{number:.7g}"))


def _leading_codes(outermost_first: Array) -> int:
    count = 0
    while count < min(len(outermost_first), _MOST_CODES_A_SIDE) and _is_code(outermost_first[count]):
        count += 1
    return count


def _distance(code: float, others: Array) -> float:
    """From the code to the nearest of the other distinct values, in multiples of their range."""
    return float(np.abs(others - code).min() / np.ptp(others)) if len(others) > 1 else 0.0


def _has_long_tail(distinct: Array, counts: Array) -> bool:
    return bool(np.ptp(distinct) > _LONG_TAIL * (np.average(distinct, weights=counts) - distinct[0]))


def _is_sentinel_below(distinct: Array, counts: Array, repeats: int) -> bool:
    """Whether the first of some distinct values is a sentinel. `repeats` counts it and the codes below it."""
    code, others = distinct[0], distinct[1:]
    if len(others) < 2:
        return False
    if code == -1:
        return others[0] >= 0 and len(others) >= _FEWEST_DISTINCT_BESIDE_MINUS_ONE and _stands_out(distinct, counts)
    distance = _distance(code, others)
    # Nines are the usual code. One loss of exactly -200 among gains is more likely real.
    is_nines = _written(code).startswith("-9") and code % 100 != 0
    if repeats < _FEWEST_REPEATS:
        return distance > _FAR_APART or (is_nines and code <= -99 and (others[0] >= 0 or distance > _APART))
    return others[0] >= 0 or distance > (1 / _APART if is_nines else _APART)


def _stands_out(distinct: Array, counts: Array) -> bool:
    """Whether -1, the first value, is more than the next step down from 2, 1 and 0, as a temperature would be."""
    if (distinct != np.round(distinct)).any():
        # Among decimals a real -1 would have neighbours below zero.
        return True
    expected = counts[(distinct >= 0) & (distinct <= 2)].sum() / 3
    return bool(counts[0] > 1.5 * expected + 2 * np.sqrt(expected))


def _spikes(distinct: Array, counts: Array) -> list[float]:
    """Codes such as -999 that recur far more often than the values around them."""
    recurring = np.flatnonzero((distinct <= -999) & (counts >= _FEWEST_REPEATS))
    spikes = []
    for at in recurring:
        if _PLAINEST_CODE.fullmatch(_written(distinct[at])):
            around = np.append(counts[max(at - 5, 0) : at], counts[at + 1 : at + 6])
            if len(around) >= 5 and counts[at] > 4 * around.max():
                spikes.append(float(distinct[at]))
    return spikes
