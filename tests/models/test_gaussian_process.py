"""The Gaussian process, against scikit-learn's kernel ridge, SciPy's densities and refits without a row."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss, r2_score

from mlrun.core.errors import ConfigError
from mlrun.models.gaussian_process.experts import ExpertFitter, Regions, limit_for_final_fit, rows_of_an_expert
from mlrun.models.gaussian_process.kernel import Kernel, inverse_factor
from mlrun.models.gaussian_process.likelihood import Hyperparameters, Observations, likelihood_gradient
from tests.models.scikit_samples import ready, rows_of, sample


def plain_kernel(first, second, smoothness):
    return np.exp(smoothness - np.hypot(cdist(first, second), smoothness))


def fitter_for(points, targets, noise, group=None, max_rows=1000):
    kernel = Kernel(np.eye(points.shape[1]), 0.2)
    return ExpertFitter(kernel, points, targets, noise, group, max_rows, np.empty(targets.shape), lambda: None)


def ripple(count, seed):
    """The target follows one sum of two of the six columns."""
    values = np.random.default_rng(seed).normal(size=(count, 6))
    return rows_of(values, np.sin(1.5 * (values[:, 0] - values[:, 1])))


@pytest.mark.parametrize("size", [1, 48, 49, 833])
def test_the_factor_gives_the_inverse(size):
    points = np.random.default_rng(size).normal(size=(size, 3))
    matrix = plain_kernel(points, points, 0.1) + 0.05 * np.eye(size)
    factor = inverse_factor(matrix)
    assert_allclose(factor.T @ factor, np.linalg.inv(matrix), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_is_that_of_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    rows = Observations(rng.normal(size=(30, 3)), rng.normal(size=(30, 2)), rng.uniform(0.5, 2, 30))
    at = Hyperparameters(rng.normal(size=3) / 2, np.eye(3) + rng.normal(size=(3, 3)) / 4, rng.normal(size=3) / 2)

    def twice_log_likelihood():
        points = at.kernel.points(rows.values)
        shape = plain_kernel(points, points, at.kernel.smoothness) + np.diag(at.noise(rows.weight))
        return 2 * multivariate_normal(cov=np.exp(at.levels[0]) * shape).logpdf(rows.targets.T).mean()

    for part, slopes in zip(at.parts(), likelihood_gradient(at, rows).parts(), strict=True):
        for index in np.ndindex(part.shape):
            before = twice_log_likelihood()
            part[index] += 1e-6
            measured = (twice_log_likelihood() - before) / 1e-6
            part[index] -= 1e-6
            is_fixed = len(index) == 2 and index[0] == index[1]
            assert slopes[index] == pytest.approx(0 if is_fixed else measured, abs=1e-3)


def test_an_expert_is_weighted_kernel_ridge_and_leaves_whole_groups_out():
    rng = np.random.default_rng(0)
    points, new, targets = rng.normal(size=(120, 3)), rng.normal(size=(9, 3)), rng.normal(size=(120, 2))
    noise, group = rng.uniform(0.05, 0.5, 120), rng.integers(70, size=120)

    def library(train, scored):
        ridge = KernelRidge(alpha=1, kernel="precomputed")
        ridge.fit(plain_kernel(points[train], points[train], 0.2), targets[train], 1 / noise[train])
        return ridge.predict(plain_kernel(scored, points[train], 0.2))

    fitter = fitter_for(points, targets, noise, group)
    assert_allclose(fitter.fit(np.arange(120)).scores(new, fitter.kernel), library(slice(None), new), atol=1e-8)
    for code in np.unique(group)[:12]:
        assert_allclose(fitter.left_out[group == code], library(group != code, points[group == code]), atol=1e-8)


def test_it_finds_the_direction_that_matters():
    train, new = ripple(300, seed=0), ripple(300, seed=1)
    process = ready("gaussian_process", train, "regression")
    mixed, unmixed, default_postprocessor = (
        r2_score(new.y, process.fit(**params).predict(new)) for params in ({}, {"mixing": 0}, {"steps": 0})
    )
    assert mixed > 0.97
    assert mixed > unmixed > default_postprocessor


def test_local_experts_are_nearly_as_good_as_one():
    train, new = ripple(900, seed=0), ripple(300, seed=1)
    model = ready("gaussian_process", train, "regression", {"expert_rows": 100}).fit()
    assert isinstance(model.experts, Regions)
    assert r2_score(new.y, model.predict(new)) > 0.97
    assert_allclose(model.predict(new.take(slice(1))), model.predict(new)[:1], rtol=1e-9)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_probabilities_are_about_as_good_as_those_of_the_true_kind_of_model(kind):
    train, _ = sample(kind, count=400)
    new, _ = sample(kind, count=2000, seed=1)
    ours, logistic = (ready(name, train, kind).fit().predict(new) for name in ("gaussian_process", "logistic"))
    assert log_loss(new.y, ours) < 1.1 * log_loss(new.y, logistic)


def test_rows_without_weight_count_for_nothing():
    train, new = sample("regression", count=80)
    spoilt = replace(train, target=np.where(np.arange(80) < 60, train.y, 1e6), weight=1.0 * (np.arange(80) < 60))
    with_zeros, without = (
        ready("gaussian_process", rows, "regression").fit() for rows in (spoilt, train.take(slice(60)))
    )
    assert_allclose(with_zeros.predict(new), without.predict(new))


@pytest.mark.parametrize("distinct", [1, 2, 7])
def test_many_copies_of_few_noiseless_rows_can_be_fitted(distinct):
    values = np.random.default_rng(0).normal(size=(distinct, 3))[np.arange(1500) % distinct]
    rows = rows_of(values, 5 * values[:, 0])
    assert_allclose(ready("gaussian_process", rows, "regression", {"steps": 40}).fit().predict(rows), rows.y, atol=0.05)


@pytest.mark.parametrize(("params", "key"), [({"step": 3}, "params.step"), ({"mixing": -1}, "params.mixing")])
def test_bad_parameters_are_refused(params, key):
    with pytest.raises(ConfigError) as refusal:
        ready("gaussian_process", sample("binary")[0], "binary", params)
    assert refusal.value.key == key


@pytest.mark.parametrize("limit", [1400, 2500])
def test_a_final_fit_is_divided_as_often_as_its_folds(limit):
    for n_rows in range(1000, 16 * limit, 137):
        fold_rows = n_rows * 4 // 5
        raised = limit_for_final_fit(n_rows, limit)
        assert limit <= raised <= 1.25 * limit
        assert rows_of_an_expert(fold_rows, raised) <= limit + 1
        assert rows_of_an_expert(n_rows, raised) == pytest.approx(1.25 * rows_of_an_expert(fold_rows, raised), rel=0.01)
