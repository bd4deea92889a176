"""Deals rows at random into parts of given shares, keeping groups whole and classes in proportion."""

import numpy as np

from mlrun.core.rows import Array

# This many groups are placed one by one before the rest are dealt in bulk, and as many after, to even things out.
_PLACED_SINGLY = 150
# Group codes up to this sparse are renumbered by counting, which is several times faster than sorting.
_MOST_CODES_PER_ROW = 8
# Enough for five folds.
_FEWEST_TRAINING_UNITS = 5


def unit_codes(group: Array | None, rows: int) -> Array:
    """Codes 0..k-1 of what moves as a whole: each group, or each row."""
    if group is None or rows == 0:
        return np.arange(rows)
    if np.ptp(group) > _MOST_CODES_PER_ROW * rows:
        return np.unique(group, return_inverse=True)[1]
    offsets = group - group.min()
    return (np.cumsum(np.bincount(offsets) > 0) - 1)[offsets]


def deal(units: Array, classes: Array, shares: Array, rng: np.random.Generator) -> Array:
    """The part of each row. No part is empty, given at least as many units as parts.

    Where the first part is the larger of two, as in a holdout, it keeps enough units to be split again.
    """
    table = _Table(units, classes, shares)
    order = _shuffled(units, rng)
    several = order[table.sizes[order] > 1]
    # Roughly the largest first: in strict order every seed would give the same parts.
    noisy_sizes = table.sizes[several] * rng.uniform(1, 2, len(several))
    several_by_size = several[np.argsort(-noisy_sizes)]
    first = several_by_size[:_PLACED_SINGLY]
    last = several[~np.isin(several, first)][:_PLACED_SINGLY]
    table.place_singly(first)
    table.place_in_bulk(order[~np.isin(order, np.concatenate([first, last]))])
    table.place_singly(last)
    table.fill_empty_parts()
    if len(shares) == 2 and shares[0] > shares[1]:
        _spare_units_for_first_part(table, rng)
    return table.parts[units]


def _spare_units_for_first_part(table: "_Table", rng: np.random.Generator) -> None:
    """A few huge groups can fill the first part alone. The two parts then share the other groups equally."""
    others = np.flatnonzero(table.parts == 1)
    kept = len(table.parts) - len(others)
    if kept < min(_FEWEST_TRAINING_UNITS, len(others)):
        table.parts[others] = deal(np.arange(len(others)), table.rarest[others], np.array([0.5, 0.5]), rng)


def _shuffled(units: Array, rng: np.random.Generator) -> Array:
    """Each unit goes where a shuffle of the rows puts its first row.

    This way, joining a few rows into one unit moves few others.
    """
    rows = np.arange(len(units))
    first_rows = np.full(units.max() + 1, len(units))
    np.minimum.at(first_rows, units, rows)
    order = rng.permutation(len(units))
    return units[order[(first_rows[units] == rows)[order]]]


class _Table:
    """The deal so far: the part of each unit, and how many rows of each class every part holds."""

    def __init__(self, units: Array, classes: Array, shares: Array) -> None:
        totals = np.bincount(classes)
        by_rarity = np.argsort(totals, kind="stable")[np.count_nonzero(totals == 0) :]
        rank = np.zeros(len(totals), dtype=np.intp)
        rank[by_rarity] = np.arange(len(by_rarity))
        self.units, self.shares = units, shares
        # From here on, classes are numbered from the rarest.
        self.classes, self.totals = rank[classes], totals[by_rarity]
        self.sizes = np.bincount(units)
        self.rarest = np.full(len(self.sizes), len(self.totals))
        np.minimum.at(self.rarest, units, self.classes)
        self.parts = np.full(len(self.sizes), -1)
        self.held = np.zeros((len(shares), len(self.totals)))

    def place_singly(self, chosen: Array) -> None:
        """Give each unit to the part where it adds least to the chi-squared distance from the wanted counts."""
        slot = np.full(len(self.sizes), -1)
        slot[chosen] = np.arange(len(chosen))
        slots = slot[self.units]
        contents = np.zeros((len(chosen), len(self.totals)))
        np.add.at(contents, (slots[slots >= 0], self.classes[slots >= 0]), 1)
        are_folds = np.ptp(self.shares) == 0
        for unit, content in zip(chosen, contents, strict=True):
            after = 2 * self.held + content
            cost = (after @ (content / self.totals) + after.sum(axis=1) * content.sum() / len(self.units)) / self.shares
            lacking = self.held[:, self.rarest[unit]] == 0
            if are_folds and lacking.any():
                # A fold without a class cannot score it, which is worse than being uneven.
                cost[~lacking] = np.inf
            self.parts[unit] = cost.argmin()
            self.held[self.parts[unit]] += content

    def place_in_bulk(self, shuffled: Array) -> None:
        """Class by class from the rarest, cut the units that hold it into runs as long as the parts still need."""
        row_rarest = self.rarest[self.units]
        own_rows = np.bincount(self.units[row_rarest == self.classes], minlength=len(self.sizes))
        is_chosen = np.zeros(len(self.sizes), dtype=bool)
        is_chosen[shuffled] = True
        rows = np.flatnonzero(is_chosen[self.units])
        strata = zip(self._by_class(shuffled, self.rarest), self._by_class(rows, row_rarest), strict=True)
        for label, (members, their_rows) in enumerate(strata):
            if len(members):
                ends = np.cumsum(own_rows[members])
                cuts = np.cumsum(self._quotas(label, ends[-1]))
                self.parts[members] = np.searchsorted(cuts, ends - own_rows[members] / 2)
                np.add.at(self.held, (self.parts[self.units[their_rows]], self.classes[their_rows]), 1)

    def fill_empty_parts(self) -> None:
        for part in np.flatnonzero(self.held.sum(axis=1) == 0):
            spare = np.flatnonzero(np.bincount(self.parts)[self.parts] > 1)
            self.parts[spare[self.sizes[spare].argmin()]] = part

    def _by_class(self, positions: Array, labels: Array) -> list[Array]:
        # Narrow integers are sorted by radix, in linear time.
        keys = labels[positions].astype(np.min_scalar_type(len(self.totals)))
        ends = np.cumsum(np.bincount(keys, minlength=len(self.totals)))
        return np.split(positions[np.argsort(keys, kind="stable")], ends[:-1])

    def _quotas(self, label: int, rows: int) -> Array:
        """How many of these rows of one class each part gets. Odd rows go to the parts that are shortest overall."""
        held = self.held[:, label]
        needs = np.maximum(self.shares * (held.sum() + rows) - held, 0)
        exact = needs * rows / needs.sum()
        quotas = np.floor(exact + 1e-9)
        shortfall = self.shares * (self.held.sum() + rows) - self.held.sum(axis=1) - quotas
        shortfall[exact - quotas < 1e-9] = -np.inf
        quotas[np.argsort(-shortfall, kind="stable")[: rows - int(quotas.sum())]] += 1
        return quotas
