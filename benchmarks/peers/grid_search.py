"""`GridSearchCV(n_jobs=-1)` over a `Pipeline`, as a careful user would write it."""

from typing import Any

import pandas as pd
from job import IS_REGRESSION, JOB, SCORING, answer, booster, read, test_error, text_columns
from sklearn import ensemble, linear_model, neighbors, svm, tree
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

# By the name of mlrun's model: the classifier and the regressor.
ESTIMATORS = {
    "random_forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    "gradient_boosting": (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
    "decision_tree": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
    "knn": (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor),
    "svm": (svm.SVC, svm.SVR),
    "logistic": (linear_model.LogisticRegression, None),
    "lasso": (None, linear_model.Lasso),
    "ridge": (linear_model.RidgeClassifier, linear_model.Ridge),
    "elastic_net": (None, linear_model.ElasticNet),
}
# By the name that mlrun searches: the step, and its parameter.
STEPS = {
    "preprocessing.reduce.n_components": (PCA(random_state=0), "n_components"),
    "preprocessing.select.k": (SelectKBest(f_regression if IS_REGRESSION else f_classif), "k"),
}


def estimator(name: str, params: dict[str, Any]) -> Any:
    if name not in ESTIMATORS:
        # One thread for each fit, since the search already has a process on every core.
        return booster(name, threads=1, **params)
    model = ESTIMATORS[name][IS_REGRESSION](**params)
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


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
searched_steps = [("step", STEPS[name][0]) for name in JOB["grid"] if name in STEPS]
names = {name: f"step__{STEPS[name][1]}" if name in STEPS else f"model__{name}" for name in JOB["grid"]}
search = GridSearchCV(
    Pipeline([("prepare", steps), *searched_steps, ("model", estimator(JOB["model"], JOB["params"]))]),
    {names[name]: values for name, values in JOB["grid"].items()},
    scoring=SCORING,
    cv=PredefinedSplit(pd.read_csv(JOB["train"], usecols=["fold"])["fold"]),
    n_jobs=-1,
).fit(features, target)
points = [{name: each[own] for name, own in names.items()} for each in search.cv_results_["params"]]
answer(
    points=points, scores=abs(search.cv_results_["mean_test_score"]).tolist(), error=test_error(search, *read("test"))
)
