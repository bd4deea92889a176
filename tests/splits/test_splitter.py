import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

from mlrun.config.section import Duration
from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.splits.splitter import RowSplitter

CLASSES = Task("classification", tuple("abcd"))
VALUES = Task("regression")
quick = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def rows_of(target, group=None, time=None):
    time = None if time is None else np.asarray(time, dtype=float)
    return Rows(np.zeros((len(target), 1)), (), target=np.asarray(target), group=group, time=time)


@st.composite
def small_rows(draw, grouped=True, timed=True):
    size = draw(st.integers(1, 60))
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    group = rng.integers(0, draw(st.integers(1, 80)), size) * draw(st.sampled_from([1, 1000]))
    time = rng.integers(0, draw(st.integers(1, 80)), size)
    target = rng.choice(4, size, p=[0.6, 0.3, 0.07, 0.03])
    grouped, timed = grouped and draw(st.booleans()), timed and draw(st.booleans())
    return rows_of(target, group if grouped else None, time if timed else None)


@quick
@given(small_rows(), st.integers(2, 7), st.integers(0, 3), st.floats(0.05, 0.9))
def test_no_group_or_time_crosses_a_strict_split(rows, count, gap, share):
    splitter = RowSplitter(CLASSES, gap=gap, strict=True)
    folds, holdout = splitter.folds(rows, count), splitter.holdout(rows, share)
    assert len(folds) <= count
    for fold in folds + [holdout] * bool(len(holdout.valid)):
        assert len(fold.train) and len(fold.valid) and not set(fold.train) & set(fold.valid)
        assert (np.diff(fold.train) > 0).all() and (np.diff(fold.valid) > 0).all()
        if rows.group is not None:
            assert not set(rows.group[fold.train]) & set(rows.group[fold.valid])
        if rows.time is not None:
            last, first = rows.time[fold.train].max(), rows.time[fold.valid].min()
            assert last < first
            assert ((rows.time > last) & (rows.time < first)).sum() >= gap
    scored = [row for fold in folds for row in fold.valid]
    assert len(scored) == len(set(scored))
    if folds and rows.time is None:
        assert len(scored) == len(rows)


@quick
@given(small_rows(), st.integers(0, 100))
def test_an_inner_split_works_on_any_two_rows(rows, gap):
    splitter = RowSplitter(CLASSES, gap=gap)
    folds, holdout = splitter.folds(rows), splitter.holdout(rows)
    assert bool(folds) == bool(len(holdout.valid)) == (len(rows) > 1)
    assert all(len(fold.train) for fold in [*folds, holdout])


@quick
@given(small_rows(grouped=False, timed=False), st.integers(2, 7))
def test_stratified_folds_are_even_to_within_a_row_of_each_class(rows, count):
    folds = RowSplitter(CLASSES, strict=True).folds(rows, count)
    if folds:
        held = np.array([np.bincount(rows.y[fold.valid], minlength=4) for fold in folds])
        assert np.ptp(held, axis=0).max() <= 1
        assert np.ptp(held.sum(axis=1)) <= 1


@quick
@given(small_rows(timed=False), st.floats(0.05, 0.9), st.booleans())
def test_a_holdout_trains_on_every_class_where_it_can(rows, share, stratify):
    units = np.arange(len(rows)) if rows.group is None else rows.group
    can = any(set(rows.y[units != unit]) == set(rows.y) for unit in units)
    fold = RowSplitter(CLASSES, stratify=stratify, strict=True).holdout(rows, share)
    assert not can or set(rows.y[fold.train]) == set(rows.y)


@pytest.mark.parametrize(("size", "share", "expected"), [(7043, 0.2, 1409), (30, 0.1, 3), (150, 0.25, 38)])
def test_a_holdout_has_the_size_asked_for(size, share, expected):
    assert len(RowSplitter(CLASSES).holdout(rows_of(np.arange(size) % 3), share).valid) == expected


@pytest.mark.parametrize("groups", [60, 3_000, 40_000])
@pytest.mark.parametrize("pure", [True, False])
def test_grouped_splits_keep_sizes_and_classes_in_proportion(groups, pure):
    rng = np.random.default_rng(0)
    group = rng.integers(0, groups, 30_000)
    target = (group % 4 == 0) if pure else rng.random(len(group)) < 0.25
    rows, splitter = rows_of(target.astype(int), group), RowSplitter(CLASSES)
    for fold in [*splitter.folds(rows), splitter.holdout(rows)]:
        assert len(fold.valid) == pytest.approx(6_000, rel=0.04)
        assert target[fold.valid].mean() == pytest.approx(target.mean(), abs=0.015)


def test_a_giant_group_trains_and_the_other_folds_share_the_rest():
    rows = rows_of(np.zeros(10_000), np.maximum(np.arange(10_000), 5_999))
    holdout = RowSplitter(VALUES).holdout(rows)
    assert len(holdout.valid) == 2_000 and holdout.valid.min() >= 6_000
    assert sorted(len(fold.valid) for fold in RowSplitter(VALUES).folds(rows)) == [1_000] * 4 + [6_000]


def test_every_fold_gets_one_of_the_few_groups_with_a_rare_class():
    group = np.repeat(np.arange(30), np.arange(30) * 7 + 3)
    target = np.zeros(len(group), dtype=int)
    target[np.searchsorted(group, [1, 8, 15, 22, 29])] = 1
    for seed in range(10):
        assert all(target[fold.valid].any() for fold in RowSplitter(CLASSES, seed).folds(rows_of(target, group)))


@pytest.mark.parametrize("group", [None, np.repeat(np.arange(20), np.arange(20) + 5)])
def test_the_seed_and_the_repeat_alone_decide_the_folds(group):
    rows = rows_of(np.arange(290) % 2, group)

    def parts(splitter, repeat=0):
        return {tuple(fold.valid) for fold in splitter.folds(rows, 5, repeat)}

    assert parts(RowSplitter(CLASSES, 1)) == parts(pickle.loads(pickle.dumps(RowSplitter(CLASSES, 1))))
    assert parts(RowSplitter(CLASSES, 1)) != parts(RowSplitter(CLASSES, -1))
    assert parts(RowSplitter(CLASSES, 1)) != parts(RowSplitter(CLASSES, 1), repeat=1)


@pytest.mark.parametrize(("gap", "window"), [(0, None), (4, None), (3, 20)])
def test_time_folds_equal_scikit_learns(gap, window):
    time = np.random.default_rng(0).permutation(103)
    ours = RowSplitter(VALUES, gap=gap, window=window).folds(rows_of(np.zeros(103), time=time))
    for fold, (train, valid) in zip(ours, TimeSeriesSplit(gap=gap, max_train_size=window).split(time), strict=True):
        assert sorted(time[fold.train]) == list(train) and sorted(time[fold.valid]) == list(valid)


def test_a_gap_and_a_window_can_be_durations():
    days = np.repeat(np.arange(50), 3)
    splitter = RowSplitter(VALUES, gap=Duration(seconds=7 * 86_400), window=Duration(seconds=10 * 86_400))
    fold = splitter.holdout(rows_of(np.zeros(150), time=days * 86_400))
    assert set(days[fold.valid]) == set(range(40, 50))
    assert set(days[fold.train]) == set(range(23, 33))


def test_crowded_times_still_give_the_folds_asked_for():
    assert len(RowSplitter(VALUES).folds(rows_of(np.zeros(106), time=[0, 1, 2, *[3] * 100, 4, 5, 6]))) == 5


def test_a_panel_scores_the_late_rows_of_unseen_groups():
    rows = rows_of(np.zeros(2_000), np.arange(2_000) % 40, np.arange(2_000) // 40)
    fold = RowSplitter(VALUES).holdout(rows)
    assert (len(fold.train), len(fold.valid)) == (800, 200)


@pytest.mark.parametrize("task", [CLASSES, VALUES])
def test_joining_a_few_rows_leaves_most_of_the_test_set(task):
    target, group = np.arange(2000) % 4, np.arange(2000)
    group[1000:1040] = group[:40]
    alone, joined = (RowSplitter(task).holdout(rows_of(target, each)).valid for each in (None, group))
    assert np.isin(alone, joined).mean() > 0.9
