"""A private name that a library has dropped stops the fit, with the library and its version in the message."""

import importlib
import pkgutil
import re
import sys
from types import SimpleNamespace

import pytest
import sklearn
from sklearn.linear_model import Ridge

from mlrun.core.errors import RunError
from mlrun.models import private_api
from tests.models.scikit_samples import ready, sample


def names_the_release(library, name):
    version = importlib.import_module(library).__version__
    return pytest.raises(RunError, match=re.escape(f"{library} {version} no longer has '{name}'"))


@pytest.mark.parametrize(
    ("owner", "name", "model", "params"),
    [
        ("sklearn.dummy:DummyRegressor", "_parameter_constraints", "knn", {}),
        ("sklearn.utils._param_validation", "validate_parameter_constraints", "knn", {}),
        ("sklearn.neural_network._multilayer_perceptron:BaseMultilayerPerceptron", "_backprop", "mlp", {}),
        (
            "sklearn.ensemble._hist_gradient_boosting.gradient_boosting:BaseHistGradientBoosting",
            "_should_stop",
            "hist_gradient_boosting",
            {"early_stopping": True},
        ),
        ("catboost.core", "_process_synonyms", "catboost", {}),
        ("catboost.core", "_check_train_params", "catboost", {}),
    ],
)
def test_a_fit_stops_when_a_name_is_gone(owner, name, model, params, monkeypatch):
    monkeypatch.delattr(pkgutil.resolve_name(owner), name)
    with names_the_release(owner.partition(".")[0], name):
        ready(model, sample("regression")[0], "regression", params).fit()


@pytest.mark.parametrize(
    ("name", "attributes", "use"),
    [
        ("_loss", {}, lambda estimator: private_api.gradient_boosting_loss(estimator, None, None, None)),
        ("_predictors", {"_preprocessor": None}, private_api.make_hist_boosting_storable),
        ("_preprocessor", {"_predictors": []}, private_api.make_hist_boosting_storable),
        ("_bisecting_tree", {}, private_api.bisecting_kmeans_splits),
        ("left", {"_bisecting_tree": object()}, private_api.bisecting_kmeans_splits),
    ],
)
def test_a_fitted_estimator_that_lacks_an_attribute(name, attributes, use):
    with names_the_release(sklearn.__name__, name):
        use(SimpleNamespace(**attributes))


def test_lightgbm_without_its_table_of_aliases(monkeypatch):
    monkeypatch.delattr("lightgbm.basic._ConfigAliases")
    with names_the_release("lightgbm", "_ConfigAliases"):
        private_api.lightgbm_parameter_aliases()


def test_a_private_module_that_has_moved(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.utils._param_validation", None)
    with names_the_release("sklearn", "sklearn.utils._param_validation"):
        private_api.check_sklearn_params(Ridge, {}, "ridge")
