"""A model that is declared in one new file works in every verb."""

import subprocess
import sys

import pytest

from mlrun.models.declaration import Setting
from mlrun.models.linear.coefficients import LinearModel
from mlrun.models.scikit import ScikitModel
from tests.samples import table

DECLARATION = """
from mlrun.config.settings import Range
from mlrun.models.declaration import MODELS
from mlrun.models.linear.coefficients import LinearModel


@MODELS.declare
class BayesianRidge(LinearModel):
    name = "bayesian_ridge"
    summary = "Ridge regression that estimates its own penalty."
    estimators = {"regression": "sklearn.linear_model.BayesianRidge"}
    default_space = {"lambda_1": Range(low=1e-8, high=1e-2, log=True)}
"""
# It runs in a process of its own, so that the other tests see the catalogue without the new model.
EVERY_VERB = """
import mlrun
import mlrun.models

mlrun.models.__path__.append("new_models")
config = {"data": {"path": "data.csv", "target": "y"}, "model": "bayesian_ridge", "cv": {"folds": 2}}
# The text makes the features sparse for a model that takes that, and this one does not.
with_text = {**config, "data": {**config["data"], "path": "text.csv", "types": {"note": "text"}}}
assert mlrun.fit(with_text, jobs=1).test["r2"].value > 0.3
run = mlrun.tune({**config, "search": {"trials": 2}}, jobs=1)
assert mlrun.evaluate(run).metrics == run.test
for method in ("permutation", "drop-column", "coefficients", "shap", "partial-dependence", "selection"):
    assert mlrun.explain(run, method=method, jobs=1).method == method
assert mlrun.diagnose(run, jobs=1, curves=False).coefficients
mlrun.predict(run, data="data.csv", output="predictions.csv")
mlrun.report(run, output="report.html")
mlrun.export(run, output="exported")
"""


def test_a_new_file_is_all_that_a_linear_model_takes(tmp_path):
    (tmp_path / "new_models").mkdir()
    (tmp_path / "new_models" / "bayesian_ridge.py").write_text(DECLARATION)
    frame = table("regression")
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame.assign(note=[f"seen on visit {row % 7}" for row in frame.index]).to_csv(tmp_path / "text.csv", index=False)
    subprocess.run([sys.executable, "-c", EVERY_VERB], cwd=tmp_path, check=True)
    assert all((tmp_path / name).exists() for name in ("predictions.csv", "report.html", "exported/MLmodel"))


@pytest.mark.parametrize(
    ("base", "task", "estimator", "expected"),
    [
        (LinearModel, "regression", "linear_model.BayesianRidge", {"sparse": False, "weights": True}),
        (LinearModel, "classification", "linear_model.LogisticRegression", {"sparse": True, "probabilities": False}),
        (ScikitModel, "regression", "linear_model.ARDRegression", {"weights": False, "needs_scaling": True}),
        (ScikitModel, "classification", "svm.NuSVC", {"missing": False, "probabilities": False}),
        (ScikitModel, "classification", "naive_bayes.MultinomialNB", {"needs_non_negative": True}),
    ],
)
def test_capabilities_that_are_not_stated_are_read_from_the_estimator(base, task, estimator, expected):
    class New(base):
        estimators = {task: f"sklearn.{estimator}"}

    capabilities = New().capabilities(Setting())
    assert {name: getattr(capabilities, name) for name in expected} == expected
