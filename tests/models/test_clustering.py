"""Each clustering method against the plain library call."""

import pickle
from dataclasses import replace

import kmedoids
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import cluster, datasets, mixture
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from mlrun.models.declaration import MODELS, FitContext, Problem, Setting
from mlrun.splits.splitter import RowSplitter

TASK = Task("clustering")
WITH_COUNT = ["kmeans", "kmedoids", "gmm", "agglomerative", "divisive"]
WITH_NOISE = ["dbscan", "optics", "hdbscan"]
CENTRES = np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 14.0]])


def as_rows(values):
    return Rows(values, tuple(Feature(f"x{column}") for column in range(values.shape[1])))


IRIS = as_rows(datasets.load_iris().data + np.random.default_rng(0).normal(0, 0.01, (150, 4)))


def prepare(name, params, rows, defaults=False, count=None):
    model, problem = MODELS.get(name), Problem(TASK, count or len(rows), rows.features)
    setting = Setting({model.canonical_name(key): value for key, value in params.items()})
    if defaults:
        setting = Setting(model.defaults(setting, problem) | setting.params)
    model.check(setting, problem)
    return model, model.completed(setting, problem), FitContext(TASK, RowSplitter(TASK))


def fit(name, params, rows, defaults=False):
    model, setting, context = prepare(name, params, rows, defaults)
    return model.fit(rows, setting, context)


def assert_same_clusters(actual, expected):
    assert adjusted_rand_score(actual, expected) == 1
    np.testing.assert_array_equal(actual == -1, expected == -1)


@pytest.mark.parametrize(
    ("name", "params", "library"),
    [
        ("kmeans", {"k": 4}, cluster.KMeans(4, random_state=0)),
        ("gmm", {"k": 3}, mixture.GaussianMixture(3, random_state=0)),
        ("divisive", {"k": 6}, cluster.BisectingKMeans(6, random_state=0)),
        ("divisive", {"k": 1}, cluster.BisectingKMeans(1, random_state=0)),
        *[
            ("agglomerative", {"k": 4, "linkage": linkage}, cluster.AgglomerativeClustering(4, linkage=linkage))
            for linkage in ("ward", "average", "complete", "single")
        ],
        ("agglomerative", {"distance_threshold": 4}, cluster.AgglomerativeClustering(None, distance_threshold=4)),
        ("dbscan", {"eps": 0.4, "min_samples": 6}, cluster.DBSCAN(0.4, min_samples=6)),
        ("dbscan", {"eps": 0.7, "metric": "manhattan"}, cluster.DBSCAN(0.7, metric="manhattan")),
        ("optics", {"min_samples": 8}, cluster.OPTICS(min_samples=8)),
        ("optics", {"cluster_method": "dbscan", "eps": 0.4}, cluster.OPTICS(cluster_method="dbscan", eps=0.4)),
        ("hdbscan", {"min_cluster_size": 4}, cluster.HDBSCAN(4, copy=True)),
    ],
)
def test_clusters_equal_the_librarys(name, params, library):
    fitted = pickle.loads(pickle.dumps(fit(name, params, IRIS)))
    assert_same_clusters(fitted.training_clusters(), library.fit_predict(IRIS.values))
    np.testing.assert_array_equal(fitted.predict(IRIS), fitted.training_clusters())


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_kmedoids_equals_the_librarys(metric):
    expected = kmedoids.fasterpam(pairwise_distances(IRIS.values, metric=metric), 3, random_state=0)
    fitted = fit("kmedoids", {"k": 3, "metric": metric}, IRIS)
    np.testing.assert_array_equal(fitted.centres, IRIS.values[expected.medoids])
    assert_same_clusters(fitted.training_clusters(), expected.labels.astype(int))


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_mixture_figures(covariance):
    library = mixture.GaussianMixture(3, covariance_type=covariance, random_state=0).fit(IRIS.values)
    fitted = fit("gmm", {"k": 3, "covariance_type": covariance}, IRIS)
    assert fitted.figures(IRIS) == pytest.approx({"aic": library.aic(IRIS.values), "bic": library.bic(IRIS.values)})
    np.testing.assert_array_equal(fitted.predict(as_rows(IRIS.values + 0.2)), library.predict(IRIS.values + 0.2))


@pytest.mark.parametrize(("name", "library"), [("kmeans", cluster.KMeans), ("divisive", cluster.BisectingKMeans)])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix])
def test_weighted_and_sparse_rows_and_new_ones(name, library, layout):
    rows = replace(as_rows(layout(IRIS.values)), weight=np.linspace(0.1, 3, 150))
    expected, new = library(5, random_state=0).fit(rows.values, sample_weight=rows.weight), layout(IRIS.values * 1.05)
    assert_same_clusters(fit(name, {"k": 5}, rows).predict(as_rows(new)), expected.predict(new))


@pytest.mark.parametrize("name", WITH_COUNT + WITH_NOISE)
def test_defaults_find_plain_clusters_and_assign_new_rows(name):
    values, truth = datasets.make_blobs(300, centers=CENTRES, random_state=0)
    fitted = fit(name, {}, as_rows(values), defaults=True)
    labels = fitted.training_clusters()
    assert adjusted_rand_score(truth, labels) > 0.85
    assigned = fitted.predict(as_rows(np.vstack([CENTRES, [[60.0, 60.0]]])))
    assert list(assigned[:3]) == [np.median(labels[truth == blob]) for blob in range(3)]
    assert (assigned[3] == -1) == (name in WITH_NOISE)


def test_the_automatic_eps_follows_the_scale_of_the_data():
    values, truth = datasets.make_moons(400, noise=0.05, random_state=0)
    small, large = (fit("dbscan", {}, as_rows(values * scale), defaults=True) for scale in (1, 1000))
    assert_same_clusters(small.training_clusters(), large.training_clusters())
    assert adjusted_rand_score(truth, small.training_clusters()) > 0.9
    model, setting, context = prepare("dbscan", {}, as_rows(values), defaults=True)
    searched = model.space_from_data(as_rows(values), setting, context)["eps"]
    assert searched[0] < small.reach.max() < 1.01 * searched[-1]


@pytest.mark.parametrize("name", ["agglomerative", "divisive"])
@settings(derandomize=True, max_examples=5, deadline=None, database=None)
@given(st.integers(0, 1000))
def test_one_tree_answers_for_every_count(name, seed):
    rows, new = map(as_rows, np.random.default_rng(seed).normal(size=(2, 60, 3)))
    model, setting, context = prepare(name, {}, rows, defaults=True)
    path = model.fit_path(rows, setting, [1, 2, 5, 9], context)
    for count in (1, 2, 5, 9):
        plain = fit(name, {"k": count}, rows, defaults=True)
        np.testing.assert_array_equal(path.at(count).training_clusters(), plain.training_clusters())
        np.testing.assert_array_equal(path.at(count).predict(new), plain.predict(new))


def test_optics_cuts_one_ordering_in_many_ways():
    model, setting, context = prepare("optics", {}, IRIS)
    for params in ({"xi": 0.1}, {"xi": 0.02, "min_cluster_size": 0.1}, {"min_samples": 10}):
        labels = model.fit(IRIS, setting.with_params(**params), context).training_clusters()
        np.testing.assert_array_equal(labels, cluster.OPTICS(**params).fit_predict(IRIS.values))
    assert len(context.cache) == 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn.cluster._optics")
@pytest.mark.parametrize("name", WITH_COUNT + WITH_NOISE)
@pytest.mark.parametrize("values", [np.ones((20, 2)), np.arange(8.0).reshape(4, 2) ** 2, np.tile(np.eye(2), (15, 1))])
def test_tiny_and_repetitive_tables(name, values):
    fitted = fit(name, {}, as_rows(values), defaults=True)
    assert len(fitted.training_clusters()) == len(fitted.predict(as_rows(values + 0.1))) == len(values)


@pytest.mark.parametrize(
    ("name", "params", "count", "message"),
    [
        ("agglomerative", {}, 100_000, "80.0 GB.*kmeans"),
        ("kmedoids", {}, 20_000, "3.2 GB"),
        ("optics", {}, 40_000, "30,000 rows"),
        ("hdbscan", {"metric": "cosine"}, 40_000, "GB"),
        ("kmeans", {"k": 200}, 150, "more than the 150 rows"),
        ("kmeans", {"n_cluster": 2}, 150, "Did you mean 'n_clusters'"),
        ("kmedoids", {"metric": "manhatan"}, 150, "Did you mean 'manhattan'"),
        ("dbscan", {"eps": -1}, 150, "params.eps"),
        ("dbscan", {"metric": "precomputed"}, 150, "not distances"),
        ("agglomerative", {"metric": "cosine"}, 150, "Ward"),
        ("agglomerative", {"k": 2, "distance_threshold": 1}, 150, "clashes"),
    ],
)
def test_refusals(name, params, count, message):
    with pytest.raises(ConfigError, match=message):
        prepare(name, params, IRIS, count=count)


def test_dbscan_refuses_neighbourhoods_past_memory():
    with pytest.raises(ConfigError, match=r"7\.2 GB"):
        fit("dbscan", {"eps": 100}, as_rows(np.random.default_rng(0).normal(size=(30_000, 2))))
