"""Gates on slices against simulations whose truth is known."""

import numpy as np
import pytest

from mlrun.config.settings import Config
from mlrun.core.predictions import Predictions
from mlrun.core.slice_column import SliceColumn
from mlrun.core.task import Task
from mlrun.evaluation.estimates import point_estimates
from mlrun.evaluation.gates import Gates
from mlrun.evaluation.scored_rows import EvaluationRows
from mlrun.evaluation.slices import score_slices
from mlrun.render.findings import gate_notes
from mlrun.results.run import Estimate, Slice

TASK = Task("classification", ("no", "yes"))
MIXED_SIZES = [3, 8, 20, 40, 60, 100, 200, 1000]


def check(gate, sizes, recalls, rng, rows_per_group=1, share_positive=0.3):
    """Apply a gate on recall to slices of these sizes and true recalls. The rows of a group are copies."""
    part = np.repeat(np.arange(len(sizes)), sizes)
    actual = (rng.random(len(part)) < share_positive).astype(int)
    found = rng.random(len(part)) < np.broadcast_to(recalls, len(sizes))[part]
    group = np.repeat(np.arange(len(part)), rows_per_group)
    predictions = Predictions(TASK, actual, np.eye(2)[actual * found], group=np.arange(len(part))).take(group)
    column = SliceColumn("numeric", part[group].astype(float), np.empty(0, str))
    rows = EvaluationRows(predictions, "the rows", np.arange(len(group)), columns={"part": column})
    config = Config.model_validate({"gates": {"recall": gate | {"by": "part"}}})
    gates = Gates.resolve(config, [], TASK)
    slices = score_slices(rows, None, config.gate_columns, gates.measures, 0)
    [result] = gates.apply(point_estimates(rows.score(gates.measures, 0)[0]), slices=slices)
    return result


def failure_rate(gate, sizes, recalls, **options):
    rng = np.random.default_rng(0)
    results = [check(gate, sizes, recalls, rng, **options) for _ in range(100)]
    return np.mean([result.checked and not result.passed for result in results])


@pytest.mark.parametrize("gate", [{"min": 0.74}, {"max": 0.86}, {"max_gap": 0.1}])
@pytest.mark.parametrize("rows_per_group", [1, 10])
def test_equal_slices_seldom_fail(gate, rows_per_group):
    assert failure_rate(gate, MIXED_SIZES, 0.8, rows_per_group=rows_per_group) <= 0.08


@pytest.mark.parametrize("gate", [{"min": 0.72}, {"max": 0.79}, {"max_gap": 0.1}])
def test_a_real_gap_between_large_slices_fails(gate):
    assert failure_rate(gate, [2000, 2000, 5], [0.85, 0.65, 0.85]) >= 0.95


def test_a_slice_with_few_positives_is_not_judged_and_the_gate_has_not_passed():
    result = check({"min": 0.5}, [5000, 100], [0.9, 0], np.random.default_rng(0), share_positive=0.04)
    assert [(each.score == 0, each.verdict) for each in result.slices] == [(False, "passed"), (True, "small")]
    assert not result.passed and not result.checked


def check_scores(gate, *slices):
    """Apply a gate on roc to slices that are each given as rows, score and half the interval's width."""
    scored = []
    for index, (rows, score, margin) in enumerate(slices):
        estimate = Estimate(value=score, low=margin and score - margin, high=margin and score + margin)
        small = ["roc"] if rows < 30 else []
        scored.append(Slice(column="part", value=str(index), rows=rows, metrics={"roc": estimate}, small=small))
    config = Config.model_validate({"gates": {"roc": gate | {"by": "part"}}})
    [result] = Gates.resolve(config, [], TASK).apply({"roc": 0.805}, slices=scored)
    return result


@pytest.mark.parametrize(("gate", "score"), [({"min": 0.8}, 0.77), ({"max": 0.82}, 0.84)])
@pytest.mark.parametrize(
    ("rows", "margin", "verdict"),
    [
        (500, 0.045, "failed"),
        (5000, None, "failed"),
        (200, 0.07, "uncertain"),
        (200, None, "uncertain"),
        # Many rows, but few positives or few groups.
        (5000, 0.15, "uncertain"),
    ],
)
def test_a_large_slice_is_held_to_the_bound_as_the_overall_score_is(gate, score, rows, margin, verdict):
    result = check_scores(gate, (2000, 0.81, 0.02), (rows, score, margin))
    assert [each.verdict for each in result.slices] == ["passed", verdict]
    assert not result.passed and result.checked == (verdict == "failed")


def test_a_gap_between_large_slices_without_intervals_fails():
    result = check_scores({"max_gap": 0.1}, (2000, 0.9, None), (2000, 0.6, None))
    assert result.checked and not result.passed


def test_min_rows_lets_a_gate_pass_and_names_the_exempt_slices():
    slices = [(2000, 0.81, 0.02), (100, 0.85, 0.08), (5, 0.5, 0.4)]
    gate = {"min": 0.8, "max_gap": 0.1}
    unchecked = check_scores(gate, *slices)
    assert not unchecked.checked and "min_rows" in gate_notes(unchecked)[-1]
    passed = check_scores(gate | {"min_rows": 100}, *slices)
    assert passed.passed
    assert gate_notes(passed) == [
        "the gap is 0.0400 among the judged slices",
        "exempt, as under min_rows: '2' (0.5000)",
    ]
    assert not check_scores({"min": 0.8, "min_rows": 5000}, *slices).checked


def test_one_slice_has_no_gap_to_check():
    result = check({"max_gap": 0.1}, [1000], 0.9, np.random.default_rng(0))
    assert result.gap is None and not result.passed and not result.checked


def test_a_column_that_is_the_group_has_intervals():
    rng = np.random.default_rng(0)
    site = np.repeat([0, 1], 200)
    predictions = Predictions(TASK, rng.integers(0, 2, 400), np.eye(2)[rng.integers(0, 2, 400)], group=site)
    column = SliceColumn("numeric", site.astype(float), np.empty(0, str))
    rows = EvaluationRows(predictions, "the rows", np.arange(400), columns={"site": column})
    measures = Gates.resolve(Config.model_validate({"gates": {"accuracy": {"min": 0}}}), [], TASK).measures
    for each in score_slices(rows, None, {"--by": ["site"]}, measures, 0):
        score = each.metrics["accuracy"]
        assert score.high - score.low == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 200), rel=0.05)
