"""Finds a column of subjects: patients, animals or firms, whose rows a random split would put on both sides."""

import re
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.arrays import spread
from mlrun.data.dataset.dependence.statistics import (
    SAMPLE_ROWS,
    Survey,
    are_crossed,
    codes_of,
    group_means,
    intraclass_correlation,
    ranks,
)
from mlrun.data.dataset.dependence.times import may_be_time
from mlrun.data.dataset.identifiers import name_words, names_an_entity

# Kinds of things and places. Later rows have the same ones, so they are subjects only in a panel.
_CATEGORY_NAME = re.compile(
    r"\b(state|region|province|county|country|city|town|district|neighbou?rhood|borough|suburb|area|zone|zip|zipcode"
    r"|postcode|postal|location|type|kind|category|class|genres?|brand|make|manufacturer|model|species|variety"
    r"|occupation|job|industry|sector|department|treatment)\b"
)
# On their own these may number anything, and NO2 reads as "no".
_VAGUE_NAME = re.compile(r"no|nr|num|number|index|idx|row|key|code|#")
# No ordinary category has such a name, however few its values.
_INDIVIDUAL_NAME = re.compile(
    r"(subject|subj|patient|participant|person|volunteer|individual|animal)( ?(id|no|nr|number|code|name))?"
)
_FEWEST_SUBJECTS = 8
_FEWEST_INDIVIDUALS = 5
_MOST_MISSING = 0.1
_MOST_CANDIDATES = 25
_MOST_SAMPLED_SUBJECTS = 1000
# Knowing the subject must remove this share of the squared error for a random split to flatter clearly.
_CLEAR_CORRELATION = 0.2
# With at most so many rows for each of at least so many values, later rows will bring new values.
_FEW_ROWS_EACH, _MANY_VALUES = 12, 40


@dataclass(frozen=True)
class Subjects:
    column: str
    count: int
    # The intraclass correlation of the target, or of its residuals if that is higher.
    correlation: float
    is_named: bool


@dataclass(frozen=True, eq=False)
class _Groups:
    """The rows that share each value of a column."""

    column: str
    # Of every group in the file.
    sizes: Array
    # Whether the file lists each group's rows together.
    is_contiguous: bool
    # Some of the groups, several rows of each: the rows, and their groups in the order of the column's values.
    rows: Array
    codes: Array

    @property
    def is_balanced(self) -> bool:
        """Whether the sizes are equal by design. Left to chance they would vary at least as a Poisson count does."""
        return bool(self.sizes.var() < 0.25 * (self.sizes.mean() - 1))

    @property
    def is_even(self) -> bool:
        """Whether groups have several rows and comparable sizes. Most categories have many rare values."""
        return bool(self.sizes.mean() >= 2 and self.sizes.std() < self.sizes.mean())

    @property
    def is_numerous(self) -> bool:
        return bool(len(self.sizes) >= _MANY_VALUES and self.sizes.mean() <= _FEW_ROWS_EACH)


def find_subjects(survey: Survey) -> Subjects | None:
    """The column whose values are subjects with clearly similar targets. Of several, an id, then the most telling."""
    candidates = [name for name in survey.names if _may_hold_subjects(survey, name)]
    candidates.sort(key=lambda name: (not _is_named(name), not survey.is_words(name)))
    found = [subjects for name in candidates[:_MOST_CANDIDATES] if (subjects := _examine(survey, name))]
    if not found:
        return None
    # A subject's own attribute, such as its birth weight, is about as telling but merges some subjects.
    best = max(found, key=lambda each: (each.is_named, each.correlation))
    close = [each for each in found if each.is_named == best.is_named and each.correlation > best.correlation - 0.05]
    return max(close, key=lambda each: each.count)


def _may_hold_subjects(survey: Survey, name: str) -> bool:
    """The cheap tests, on a sample: words or whole numbers that repeat, with no value dominant."""
    values = survey.values(name, survey.sample)
    known = values[~np.isnan(values)]
    if len(known) < (1 - _MOST_MISSING) * len(values) or (known != np.round(known)).any():
        return False
    counts = np.unique(known, return_counts=True)[1]
    fewest = _fewest_subjects(name)
    if not fewest <= len(counts) < len(known) or counts.max() > 2 * len(known) / fewest:
        return False
    return not may_be_time(survey, name)


def _fewest_subjects(name: str) -> int:
    return _FEWEST_INDIVIDUALS if _INDIVIDUAL_NAME.fullmatch(name_words(name)) else _FEWEST_SUBJECTS


def _is_named(name: str) -> bool:
    """Whether the name is that of a subject or of its id."""
    words = name_words(name)
    if _INDIVIDUAL_NAME.fullmatch(words):
        return True
    return names_an_entity(name) and not _CATEGORY_NAME.search(words) and not _VAGUE_NAME.fullmatch(words)


def _examine(survey: Survey, name: str) -> Subjects | None:
    groups, is_named = _groups_of(survey, name), _is_named(name)
    if groups is None or not (is_named or _are_collected_as_subjects(survey, groups)):
        return None
    # Growth or a treatment can hide in the target how alike a subject's rows are.
    outcomes = (survey.outcome(groups.rows), survey.residuals(groups.rows, without=[name]))
    outcome = max(outcomes, key=lambda each: intraclass_correlation(each, groups.codes))
    correlation = intraclass_correlation(outcome, groups.codes)
    if correlation < max(_CLEAR_CORRELATION, 3 * _chance_spread(groups.codes)):
        return None
    if not (is_named or survey.is_words(name) or _are_labels(survey, groups, outcome)):
        return None
    return Subjects(name, len(groups.sizes), correlation, is_named)


def _groups_of(survey: Survey, name: str) -> _Groups | None:
    values = survey.values(name, slice(None))
    known = np.flatnonzero(~np.isnan(values))
    codes = _whole_number_codes(values[known])
    sizes = np.bincount(codes)
    is_repeated = sizes > 1
    # A column that merely recodes the classes would leave each class on one side.
    if sizes[is_repeated].sum() < 0.3 * len(codes) or len(sizes) < 2 * len(survey.task.classes):
        return None
    repeated = np.flatnonzero(is_repeated)
    if len(repeated) < _fewest_subjects(name):
        return None
    is_sampled = np.zeros(len(sizes), bool)
    is_sampled[repeated[spread(len(repeated), _MOST_SAMPLED_SUBJECTS)]] = True
    picked = np.flatnonzero(is_sampled[codes])
    picked = picked[spread(len(picked), SAMPLE_ROWS // 2)]
    runs = int(np.count_nonzero(np.diff(codes))) + 1
    return _Groups(name, sizes, runs <= 1.1 * len(sizes), known[picked], codes_of(codes[picked]))


def _whole_number_codes(values: Array) -> Array:
    """`codes_of`, without the sort where the numbers lie close together."""
    if np.ptp(values) > len(values):
        return codes_of(values)
    offsets = (values - values.min()).astype(np.intp)
    return (np.cumsum(np.bincount(offsets) > 0) - 1)[offsets]


def _are_collected_as_subjects(survey: Survey, groups: _Groups) -> bool:
    """Tells subjects from ordinary categories by the shape of the table."""
    if _CATEGORY_NAME.search(name_words(groups.column)):
        return _is_panel(survey, groups, needs_time=True)
    if groups.is_balanced and groups.sizes.mean() <= 2 * len(groups.sizes):
        return True
    if groups.is_contiguous and not survey.is_words(groups.column):
        return True
    if groups.is_even and (groups.is_numerous or _has_fingerprint(survey, groups)):
        return True
    return _is_panel(survey, groups, needs_time=False)


def _are_labels(survey: Survey, groups: _Groups, outcome: Array) -> bool:
    """Whether numbers only name their groups. With a measurement, close values have similar outcomes."""
    values = np.unique(survey.values(groups.column, groups.rows))
    is_serial = np.median(np.diff(values)) == 1 or len(values) < len(groups.sizes)
    is_listed = groups.is_contiguous and groups.is_even
    # Subjects are often numbered by treatment or by outcome, which makes neighbours alike too.
    if is_serial and groups.is_numerous and (groups.is_balanced or is_listed):
        return True
    if groups.is_contiguous and _is_panel(survey, groups, needs_time=True):
        return True
    if groups.is_even and is_serial and _has_fingerprint(survey, groups) and (is_listed or groups.is_balanced):
        return True
    means, sizes = group_means(outcome, groups.codes), np.bincount(groups.codes)
    within = ((outcome - means[groups.codes]) ** 2).sum() / (len(outcome) - len(sizes))
    between = outcome.var(axis=0, ddof=1).sum() - within
    # The squared step between neighbours' means, less its noise, is twice `between` if their order means nothing.
    noise = within * (1 / sizes[1:] + 1 / sizes[:-1])
    steps = (np.diff(means, axis=0) ** 2).sum(axis=1) - noise
    weights = 1 / (2 * between + noise) ** 2
    is_rough = np.average(steps, weights=weights) > between
    # Among scattered numbers, a pair that recurs is more often one thing recorded twice than an id.
    return bool(is_rough and (is_serial or is_listed or groups.sizes.mean() >= 3))


def _is_panel(survey: Survey, groups: _Groups, *, needs_time: bool) -> bool:
    """Whether each group is observed once on each of the same occasions."""
    for name in survey.covariates:
        if name == groups.column or (needs_time and not may_be_time(survey, name)):
            continue
        occasions = codes_of(survey.values(name, groups.rows))
        if occasions.max() < 3 * groups.sizes.max() and are_crossed(groups.codes, occasions):
            return True
    return False


def _has_fingerprint(survey: Survey, groups: _Groups) -> bool:
    """Whether the other measurements give a group away, so that a model knows it without its name."""
    correlations = [
        intraclass_correlation(ranks(survey.values(name, groups.rows))[:, None], groups.codes)
        for name in survey.covariates
        if name != groups.column and not survey.is_words(name)
    ]
    return len(correlations) >= 2 and bool(np.median(correlations) > 0.7)


def _chance_spread(codes: Array) -> float:
    """About the standard deviation of the intraclass correlation when the groups are arbitrary."""
    rows, groups = len(codes), int(codes.max()) + 1
    return float(np.sqrt(2 * (groups - 1) / (rows * max(rows - groups, 1))))
