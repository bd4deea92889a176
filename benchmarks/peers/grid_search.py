"""`GridSearchCV(n_jobs=-1)` over a `Pipeline`, as a careful user would write it."""

from typing import Any

import pandas as pd
from job import IS_REGRESSION, JOB, SCORING, answer, booster, read, test_error, text_columns
from sklearn import ensemble, linear_model, neighbors
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler


def estimator(name: str, params: dict[str, Any]) -> Any:
    kind = "Regressor" if IS_REGRESSION else "Classifier"
    if name == "random_forest":
        return getattr(ensemble, f"RandomForest{kind}")(random_state=0, **params)
    if name == "knn":
        return getattr(neighbors, f"KNeighbors{kind}")(**params)
    linear = {"logistic": linear_model.LogisticRegression, "lasso": linear_model.Lasso, "ridge": linear_model.Ridge}
    # One thread for each fit, since the search already has a process on every core.
    return linear[name](**params) if name in linear else booster(name, threads=1, **params)


features, target = read("train")
categories = text_columns(features)
numbers = [name for name in features if name not in categories]
if JOB["encode"] == "onehot":
    for_numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    for_categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
else:
    for_numbers = SimpleImputer(strategy="median")
    for_categories = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
steps = ColumnTransformer([("numbers", for_numbers, numbers), ("categories", for_categories, categories)])
search = GridSearchCV(
    Pipeline([("prepare", steps), ("model", estimator(JOB["model"], JOB["params"]))]),
    {f"model__{name}": values for name, values in JOB["grid"].items()},
    scoring=SCORING,
    cv=PredefinedSplit(pd.read_csv(JOB["train"], usecols=["fold"])["fold"]),
    n_jobs=-1,
).fit(features, target)
points = [
    {name.removeprefix("model__"): value for name, value in each.items()} for each in search.cv_results_["params"]
]
answer(
    points=points, scores=abs(search.cv_results_["mean_test_score"]).tolist(), error=test_error(search, *read("test"))
)
