"""Assigns rows at random to subsets of given shares, keeping groups whole and classes in proportion.

A subset is a fold, or one side of a holdout. A row that is in no group is a group of its own.
"""

import numpy as np

from mlrun.core.rows import Array, Rows, dense_codes

# This many groups are placed one by one before the rest are placed in bulk, and as many after, to even things out.
_PLACED_SINGLY = 150
# Enough for five folds.
_FEWEST_TRAINING_GROUPS = 5
# A quota within this of a whole number is that number.
_ROUNDING = 1e-9


def group_codes(rows: Rows) -> Array:
    """Codes from 0 of what a split keeps whole: each group, or each row where there are no groups."""
    if rows.group is None or not len(rows):
        return np.arange(len(rows))
    return dense_codes(rows.group)


def count_groups_by_class(groups: Array, classes: Array) -> Array:
    """How many groups hold each class."""
    width = int(classes.max()) + 1
    pairs = np.sort(groups * width + classes)
    is_first = np.append(True, pairs[1:] != pairs[:-1])
    return np.bincount(pairs[is_first] % width)


def assign_subsets(groups: Array, classes: Array, shares: Array, rng: np.random.Generator) -> Array:
    """The subset of each row. No subset is empty, given at least as many groups as subsets.

    Where the first subset is the larger of two, as in a holdout, it keeps enough groups to be split again.
    """
    assignment = _Assignment(groups, classes, shares)
    shuffled = _shuffle_groups(groups, rng)
    multi_row = shuffled[assignment.sizes[shuffled] > 1]
    # Roughly the largest first: in strict order every seed would give the same subsets.
    noisy_sizes = assignment.sizes[multi_row] * rng.uniform(1, 2, len(multi_row))
    first = multi_row[np.argsort(-noisy_sizes)][:_PLACED_SINGLY]
    last = multi_row[~np.isin(multi_row, first)][:_PLACED_SINGLY]
    rest = shuffled[~np.isin(shuffled, np.concatenate([first, last]))]

    assignment.place_singly(first)
    assignment.place_in_bulk(rest)
    assignment.place_singly(last)
    assignment.fill_empty_subsets()
    if len(shares) == 2 and shares[0] > shares[1]:
        assignment.ensure_training_groups(rng)
    return assignment.subsets[groups]


def _shuffle_groups(groups: Array, rng: np.random.Generator) -> Array:
    """Each group goes where a shuffle of the rows puts its first row.

    This way, joining a few rows into one group moves few others.
    """
    rows = np.arange(len(groups))
    first_rows = np.full(groups.max() + 1, len(groups))
    np.minimum.at(first_rows, groups, rows)
    is_first_row = first_rows[groups] == rows
    order = rng.permutation(len(groups))
    return groups[order[is_first_row[order]]]


class _Assignment:
    """The subset of each group so far, and how many rows of each class every subset holds."""

    def __init__(self, groups: Array, classes: Array, shares: Array) -> None:
        self.groups = groups
        self.shares = shares
        # From here on, the classes that occur are numbered from the rarest.
        totals = np.bincount(classes)
        by_rarity = np.argsort(totals, kind="stable")[np.count_nonzero(totals == 0) :]
        rank = np.zeros(len(totals), dtype=np.intp)
        rank[by_rarity] = np.arange(len(by_rarity))
        self.classes = rank[classes]
        self.class_totals = totals[by_rarity]
        # For each group: its number of rows, the rarest class among them, and its subset or -1.
        self.sizes = np.bincount(groups)
        self.rarest_class = np.full(len(self.sizes), len(self.class_totals))
        np.minimum.at(self.rarest_class, groups, self.classes)
        self.subsets = np.full(len(self.sizes), -1)
        # Shape (subsets, classes).
        self.counts = np.zeros((len(shares), len(self.class_totals)))

    def place_singly(self, chosen: Array) -> None:
        """Give each group to the subset where it adds least to the chi-squared distance from the wanted counts."""
        are_folds = np.ptp(self.shares) == 0
        for group, added in zip(chosen, self._class_counts(chosen), strict=True):
            # Adding b to a count of a raises its square by (2a + b) b. Each class counts, and so does the total size.
            growth = 2 * self.counts + added
            class_cost = growth @ (added / self.class_totals)
            size_cost = growth.sum(axis=1) * added.sum() / len(self.groups)
            cost = (class_cost + size_cost) / self.shares
            lacks_class = self.counts[:, self.rarest_class[group]] == 0
            if are_folds and lacks_class.any():
                # A fold without a class cannot score it, which is worse than being uneven.
                cost[~lacks_class] = np.inf
            subset = cost.argmin()
            self.subsets[group] = subset
            self.counts[subset] += added

    def place_in_bulk(self, shuffled: Array) -> None:
        """Class by class from the rarest, cut the groups that hold it into runs as long as the subsets still need."""
        # A group belongs to the stratum of its rarest class, and weighs as much as it has rows of that class.
        row_strata = self.rarest_class[self.groups]
        weights = np.bincount(self.groups[row_strata == self.classes], minlength=len(self.sizes))
        is_chosen = np.zeros(len(self.sizes), dtype=bool)
        is_chosen[shuffled] = True
        groups_by_stratum = self._partition(shuffled, self.rarest_class)
        rows_by_stratum = self._partition(np.flatnonzero(is_chosen[self.groups]), row_strata)
        for label, (members, rows) in enumerate(zip(groups_by_stratum, rows_by_stratum, strict=True)):
            if not len(members):
                continue
            ends = np.cumsum(weights[members])
            midpoints = ends - weights[members] / 2
            cuts = np.cumsum(self._quotas(label, ends[-1]))
            self.subsets[members] = np.searchsorted(cuts, midpoints)
            np.add.at(self.counts, (self.subsets[self.groups[rows]], self.classes[rows]), 1)

    def fill_empty_subsets(self) -> None:
        """Move into each empty subset the smallest group that another can spare."""
        for subset in np.flatnonzero(self.counts.sum(axis=1) == 0):
            spare = np.flatnonzero(np.bincount(self.subsets)[self.subsets] > 1)
            self.subsets[spare[self.sizes[spare].argmin()]] = subset

    def ensure_training_groups(self, rng: np.random.Generator) -> None:
        """A few huge groups can fill the first of two subsets alone. The two then share the other groups equally."""
        scored = np.flatnonzero(self.subsets == 1)
        training_groups = len(self.subsets) - len(scored)
        if training_groups < min(_FEWEST_TRAINING_GROUPS, len(scored)):
            halves = np.array([0.5, 0.5])
            self.subsets[scored] = assign_subsets(np.arange(len(scored)), self.rarest_class[scored], halves, rng)

    def _class_counts(self, chosen: Array) -> Array:
        """How many rows of each class each of the chosen groups has."""
        positions = np.full(len(self.sizes), -1)
        positions[chosen] = np.arange(len(chosen))
        row_positions = positions[self.groups]
        is_chosen = row_positions >= 0
        counts = np.zeros((len(chosen), len(self.class_totals)))
        np.add.at(counts, (row_positions[is_chosen], self.classes[is_chosen]), 1)
        return counts

    def _partition(self, positions: Array, labels: Array) -> list[Array]:
        """The positions that have each label, in their given order."""
        # Narrow integers are sorted by radix, in linear time.
        keys = labels[positions].astype(np.min_scalar_type(len(self.class_totals)))
        ends = np.cumsum(np.bincount(keys, minlength=len(self.class_totals)))
        return np.split(positions[np.argsort(keys, kind="stable")], ends[:-1])

    def _quotas(self, label: int, rows: int) -> Array:
        """How many of these rows of one class each subset gets. Odd rows go to those that are shortest overall."""
        held = self.counts[:, label]
        needs = np.maximum(self.shares * (held.sum() + rows) - held, 0)
        exact = needs * rows / needs.sum()
        quotas = np.floor(exact + _ROUNDING)
        shortfall = self.shares * (self.counts.sum() + rows) - self.counts.sum(axis=1) - quotas
        shortfall[exact - quotas < _ROUNDING] = -np.inf
        odd_rows = rows - int(quotas.sum())
        quotas[np.argsort(-shortfall, kind="stable")[:odd_rows]] += 1
        return quotas
