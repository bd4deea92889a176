"""Optuna's TPE on a booster: 40 trials, 5 folds, all cores, native categories."""

import os
from typing import Any

import optuna
import pandas as pd
from job import IS_REGRESSION, JOB, SCORING, answer, booster, read, test_error, text_columns
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

NAME = JOB["model"]
(features, target), (test_features, test_target) = read("train"), read("test")
categories = text_columns(features)
for column in categories:
    levels = pd.CategoricalDtype(sorted({*features[column], *test_features[column]}))
    features[column], test_features[column] = features[column].astype(levels), test_features[column].astype(levels)


def model(trial: Any) -> Any:
    params = {
        "n_estimators": trial.suggest_int("n_estimators", 50, 600),
        "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
        "reg_lambda": trial.suggest_float("reg_lambda", 1e-3, 30, log=True),
    }
    if NAME == "catboost":
        params["depth"] = trial.suggest_int("depth", 3, 8)
        params["random_strength"] = trial.suggest_float("random_strength", 0.1, 10, log=True)
        params["cat_features"] = tuple(categories) or None
    else:
        params["subsample"] = trial.suggest_float("subsample", 0.5, 1)
        params["colsample_bytree"] = trial.suggest_float("colsample_bytree", 0.3, 1)
    if NAME == "lightgbm":
        params["num_leaves"] = trial.suggest_int("num_leaves", 4, 128, log=True)
        params["min_child_samples"] = trial.suggest_int("min_child_samples", 5, 100, log=True)
        params["subsample_freq"] = 1
    if NAME == "xgboost":
        params["max_depth"] = trial.suggest_int("max_depth", 2, 10)
        params["min_child_weight"] = trial.suggest_float("min_child_weight", 0.5, 30, log=True)
    return booster(NAME, threads=os.cpu_count() or 1, **params)


folds = (KFold if IS_REGRESSION else StratifiedKFold)(5, shuffle=True, random_state=0)
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(lambda trial: cross_val_score(model(trial), features, target, scoring=SCORING, cv=folds).mean(), 40)
answer(error=test_error(model(study.best_trial).fit(features, target), test_features, test_target))
