from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks import coverage
from benchmarks.coverage import BINARY, REGRESSION, classifier, measure, regressor, several_classes
from mlrun.core.predictions import Predictions
from mlrun.metrics.bounds import t_quantile
from mlrun.metrics.declaration import METRICS
from mlrun.metrics.intervals import estimate

CLASSIFICATION = [metric.name for metric in METRICS if "classification" in metric.tasks]
SUPERVISED = [metric.name for metric in METRICS if "clustering" not in metric.tasks]


def sample(name, rows, seed=0):
    rng = np.random.default_rng(seed)
    if name in CLASSIFICATION:
        return classifier(0.8, 0.4)(rng, rows)
    p = regressor()(rng, rows)
    return replace(p, actual=p.actual + 20, output=p.output + 20)


def interval(name, p):
    found = estimate(measure(name, p.task), p, seed=0)
    return found.low, found.high


def width(name, p):
    low, high = interval(name, p)
    return high - low


def right(count, rows):
    actual = np.arange(rows) % 2
    return Predictions(BINARY, actual, np.eye(2)[np.where(np.arange(rows) < count, actual, 1 - actual)])


@pytest.mark.parametrize(("count", "rows"), [(80, 100), (30, 30), (0, 12), (9, 20)])
def test_accuracy_has_wilsons_interval(count, rows):
    expected = stats.binomtest(count, rows).proportion_ci(method="wilson")
    assert interval("accuracy", right(count, rows)) == pytest.approx(tuple(expected))


def test_recall_counts_only_the_positives():
    expected = stats.binomtest(40, 50).proportion_ci(method="wilson")
    assert interval("recall", right(80, 100)) == pytest.approx(tuple(expected))


def test_the_t_quantile_is_close_to_scipys():
    assert t_quantile(2) == pytest.approx(stats.t.ppf(0.975, 2), rel=0.01)
    for freedom in (5, 19.5, np.inf):
        assert t_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=2e-4)


@pytest.mark.parametrize("name", SUPERVISED)
def test_influence_is_the_slope_of_the_score_in_each_rows_weight(name):
    if METRICS.get(name).influence is None:
        pytest.skip("Its interval comes from the jackknife.")
    is_multiclass = name.endswith(("_macro", "_weighted"))
    p = several_classes(np.random.default_rng(0), 400) if is_multiclass else sample(name, 400)
    p = replace(p, weight=np.random.default_rng(1).uniform(0.5, 2, 400))
    if name == "lift":
        # Its influence is smoothed over the rows around the cut, and is exact where those all tie.
        p = replace(p, output=np.where(p.output[:, 1:] > 0.5, [0.2, 0.8], [0.8, 0.2]))
    scorer = measure(name, p.task)
    nudged = [replace(p, weight=p.weight * (1 + 1e-5 * (np.arange(400) == row))) for row in range(10)]
    slopes = [(scorer.score(each) - scorer.score(p)) / 1e-5 for each in nudged]
    assert scorer.metric.influence(p, **scorer.options).rows[:10] == pytest.approx(slopes, rel=0.01, abs=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SUPERVISED)
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 10_000), st.integers(1, 40), st.sets(st.sampled_from(["weight", "group", "time", "flat"])))
def test_bounds_hold_the_value_and_stay_in_range(name, seed, rows, extras):
    rng, p = np.random.default_rng(seed), sample(name, rows, seed)
    columns = {
        "weight": rng.exponential(size=rows) * (rng.random(rows) < 0.9),
        "group": rng.integers(0, 12, rows),
        "time": rng.integers(0, 12, rows) * 1.0,
    }
    p = replace(p, **{key: column for key, column in columns.items() if key in extras})
    if "flat" in extras:
        p = replace(p, output=np.broadcast_to(p.output[0], p.output.shape))
    found, (least, most) = estimate(measure(name, p.task), p, seed), METRICS.get(name).bounds
    if found.low is not None:
        assert least <= found.low <= found.value <= found.high <= most and found.low < found.high
    elif found.value is not None:
        assert rows < 8 or "flat" in extras


@pytest.mark.parametrize("name", CLASSIFICATION)
def test_a_perfect_score_leaves_room_for_mistakes(name):
    assert width(name, right(30, 30)) > 0.05


def test_a_perfect_score_counts_groups_rather_than_rows():
    grouped = replace(right(500, 500), group=np.arange(500) // 25)
    assert interval("accuracy", grouped)[0] == pytest.approx(interval("accuracy", right(20, 20))[0], abs=0.03)


@pytest.mark.parametrize("name", ["roc", "pr", "accuracy", "log_loss", "rmse", "r2"])
def test_copies_add_no_certainty_and_a_few_change_nothing(name):
    p = replace(sample(name, 300), group=np.arange(300))
    assert width(name, p.take(np.repeat(np.arange(300), 4))) == pytest.approx(width(name, p), rel=0.1)
    assert width(name, p.take(np.arange(303) % 300)) == pytest.approx(width(name, p), rel=0.03)


def test_two_groups_give_a_value_without_bounds():
    found = estimate(measure("mae", REGRESSION), replace(sample("mae", 100), group=np.arange(100) % 2), seed=0)
    assert found.value > 0 and (found.low, found.high) == (None, None)


def test_rmse_has_the_root_of_mses_interval_whatever_the_units():
    p = sample("mse", 50)
    tiny = replace(p, actual=p.actual * 1e-100, output=p.output * 1e-100)
    assert np.square(interval("rmse", tiny)) * 1e200 == pytest.approx(interval("mse", p))


def test_a_users_metric_gets_about_the_interval_of_the_same_built_in_one():
    p = sample("mae", 2_000)
    assert width("sklearn.metrics.mean_absolute_error", p) == pytest.approx(width("mae", p), rel=0.3)


@pytest.mark.parametrize("case", coverage.INTERVAL_CASES, ids=lambda case: case.title)
def test_simulated_coverage_meets_its_target(case):
    assert case.least <= coverage.measured(case, 400) <= case.most


def test_the_allowance_for_heavy_tails_costs_normal_errors_little():
    """Against the exact interval for normal errors, from the chi-squared distribution."""
    exact = np.ptp(np.sqrt(100 / stats.chi2.ppf([0.025, 0.975], 100)))
    widths = [width("rmse", sample("rmse", 100, seed)) for seed in range(100)]
    assert np.median(widths) == pytest.approx(exact, rel=0.1)
