"""Every scikit-learn model, against the plain estimator and against its own declaration."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import all_estimators
from sklearn.utils.validation import has_fit_parameter

from mlrun.core.rows import Feature
from mlrun.models.declaration import MODELS
from mlrun.models.protocols import DataSpaceModel
from mlrun.models.scikit import ScikitModel
from mlrun.store.model_file import load_object, save_object
from tests.models.scikit_samples import TASKS, plain_output, ready, sample

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LIBRARY = dict(all_estimators())
ESTIMATORS = {
    "baseline": ("DummyClassifier", "DummyRegressor"),
    "linear": (None, "LinearRegression"),
    "ridge": ("RidgeClassifier", "Ridge"),
    "lasso": (None, "Lasso"),
    "elastic_net": (None, "ElasticNet"),
    "huber": (None, "HuberRegressor"),
    "poisson": (None, "PoissonRegressor"),
    "quantile": (None, "QuantileRegressor"),
    "sgd": ("SGDClassifier", "SGDRegressor"),
    "logistic": ("LogisticRegression", None),
    "naive_bayes": ("GaussianNB", None),
    "lda": ("LinearDiscriminantAnalysis", None),
    "qda": ("QuadraticDiscriminantAnalysis", None),
    "knn": ("KNeighborsClassifier", "KNeighborsRegressor"),
    "svm": ("SVC", "SVR"),
    "linear_svm": ("LinearSVC", "LinearSVR"),
    "decision_tree": ("DecisionTreeClassifier", "DecisionTreeRegressor"),
    "mlp": ("MLPClassifier", "MLPRegressor"),
    "random_forest": ("RandomForestClassifier", "RandomForestRegressor"),
    "extra_trees": ("ExtraTreesClassifier", "ExtraTreesRegressor"),
    "bagging": ("BaggingClassifier", "BaggingRegressor"),
    "adaboost": ("AdaBoostClassifier", "AdaBoostRegressor"),
    "gradient_boosting": ("GradientBoostingClassifier", "GradientBoostingRegressor"),
    "hist_gradient_boosting": ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"),
}
ENSEMBLES = ("random_forest", "extra_trees", "bagging", "adaboost", "gradient_boosting")
QUICK = {name: {"n_estimators": 6} for name in ENSEMBLES} | {
    "mlp": {"max_iter": 15},
    "hist_gradient_boosting": {"max_iter": 6},
}
PENALTIES = {"lasso": {"alpha": 0.05}, "elastic_net": {"alpha": 0.05}, "quantile": {"alpha": 0.01}}
CASES = [
    (model.name, kind)
    for model in MODELS
    for kind, task in TASKS.items()
    if isinstance(model, ScikitModel) and task.name in model.tasks
]


def library_class(case, kind):
    """The class listed above, or the one that a newly added model declares."""
    if case.model.name not in ESTIMATORS:
        return case.model.estimator_class(case.setting, TASKS[kind])
    classifier, regressor = ESTIMATORS[case.model.name]
    return LIBRARY[regressor if kind == "regression" else classifier]


@pytest.mark.parametrize("form", ["plain", "weighted", "sparse", "missing"])
@pytest.mark.parametrize(("name", "kind"), CASES)
def test_library_defaults_equal_the_plain_estimator(name, kind, form):
    train, new = sample(kind, weighted=form == "weighted", as_sparse=form == "sparse")
    if form == "missing":
        train.values[::7, 0] = new.values[::5, 0] = new.values[::3, 1] = np.nan
    params = QUICK.get(name, {}) | PENALTIES.get(name, {})
    case = ready(name, train, kind, params)
    takes = case.model.capabilities(case.setting)
    plain = library_class(case, kind)(**params)
    # test_row_weights.py has the models that take weights where the library does not.
    comparable = {
        "weighted": has_fit_parameter(plain, "sample_weight"),
        "sparse": takes.sparse,
        "missing": takes.missing,
    }
    if not comparable.get(form, True):
        return
    expected = plain_output(plain, train, new)
    output = case.fit().predict(new)
    assert output.dtype == np.float64
    if output.ndim > expected.ndim:
        assert not takes.probabilities
        assert_allclose(output.sum(axis=1), 1)
        assert_array_equal(output.argmax(axis=1), expected)
    else:
        assert_allclose(output, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_defaults_learn_and_survive_storage(name, kind, tmp_path):
    train, new = sample(kind)
    case = ready(name, train, kind, QUICK.get(name) and dict.fromkeys(QUICK[name], 25), defaults="mlrun")
    fitted = case.fit()
    output = fitted.predict(new)
    if name != "baseline":
        skill = np.corrcoef(output if kind == "regression" else output[:, -1], new.y)[0, 1]
        assert skill > 0.45
    save_object(fitted, tmp_path / "model")
    for copy in (load_object(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert_array_equal(copy.predict(new, threads=2), output)
    assert_allclose(fitted.predict(new.take(slice(3, 4))), output[3:4], rtol=1e-9)
    # What `best.yaml` holds must be accepted, and mean the same.
    assert ready(name, train, kind, case.setting.params, case.setting.options).setting == case.setting


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_built_in_spaces_hold_valid_values(name, kind):
    case = ready(name, sample(kind)[0], kind, defaults="mlrun")
    given = replace(case.setting, params={})
    space = case.model.space(given, case.problem)
    if isinstance(case.model, DataSpaceModel):
        space |= case.model.space_from_data(case.rows, case.setting, case.context)
    points = case.model.starting_points(case.problem)
    assert all(point.keys() <= space.keys() for point in points)
    for parameter, values in space.items():
        points += [{parameter: value} for value in (values if isinstance(values, list) else [values.low, values.high])]
    for point in points:
        ready(name, case.rows, kind, point, defaults="mlrun")


@pytest.mark.parametrize("name", [name for name, kind in CASES if kind == "multiclass"])
def test_a_class_with_one_row_and_a_constant_column(name):
    train, new = sample("binary", count=40)
    train.y[0], train.values[:, 4] = 2, 1.0
    output = ready(name, train, "multiclass", QUICK.get(name), defaults="mlrun").fit().predict(new)
    assert output.shape == (60, 3)
    assert_allclose(output.sum(axis=1), 1)


def test_native_categories_and_an_empty_column_survive_storage(tmp_path):
    train, _ = sample("regression")
    train.values[:, 2], train.values[:, 3] = np.arange(len(train)) % 4, np.nan
    features = (*train.features[:2], Feature("c", "categorical", tuple("abcd")), *train.features[3:])
    train = replace(train, features=features, target=train.y + 9 * (train.values[:, 2] == 1))
    fitted = ready("hist_gradient_boosting", train, "regression", {"max_iter": 30}).fit()
    save_object(fitted, tmp_path / "model")
    assert_array_equal(load_object(tmp_path / "model").predict(train), fitted.predict(train))
    assert np.corrcoef(fitted.predict(train), train.y)[0, 1] > 0.9


def test_simple_models_do_not_import_the_library():
    script = """
import sys
import numpy as np
from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.models.declaration import MODELS, FitContext, Problem, Setting
rows = Rows(np.random.default_rng(0).normal(size=(30, 2)), (), target=np.arange(30) % 2)
for name in ("baseline", "linear", "ridge", "logistic"):
    model = MODELS.get(name)
    problem = Problem(Task("classification", ("a", "b")) if name == "logistic" else Task("regression"), 30, ())
    setting = model.completed(Setting(model.defaults(Setting(), problem)), problem)
    model.check(setting, problem)
    model.fit(rows, setting, FitContext(problem.task, None)).predict(rows)
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
