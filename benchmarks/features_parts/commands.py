"""Whole processes, beside the scripts that one would write by hand."""

import json
import sys
from pathlib import Path

from scale import write_config, write_table

from features_parts.bench import MLRUN, SMALL_ROWS, Bench, Race, print_races

CROSS_VALIDATE = """
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
table = pd.read_csv("data.csv")
model = make_pipeline(StandardScaler(), LogisticRegression())
print(cross_val_score(model, table.drop(columns="y"), table["y"], scoring="roc_auc").mean())
"""
TRAIN = """
import json, pkgutil, sys, joblib, pandas as pd
table = pd.read_csv("data.csv")[:8000]
model = pkgutil.resolve_name(sys.argv[1])(**json.loads(sys.argv[2]))
joblib.dump(model.fit(table.drop(columns="y"), table["y"]), "model.joblib")
"""
PREDICT = """
import joblib, pandas as pd
model, table = joblib.load("model.joblib"), pd.read_csv("new.csv").drop(columns="y")
if hasattr(model, "predict_proba"):
    output = model.predict_proba(table)
    columns = {"prediction": output.argmax(axis=1), "probability_0": output[:, 0], "probability_1": output[:, 1]}
else:
    columns = {"prediction": model.predict(table)}
pd.DataFrame(columns).to_csv("plain.csv", index=False)
"""
_ROUNDS = {"n_estimators": 100}
# Each with its plain class and the parameters of both sides. Both predict on every core.
PREDICTORS = [
    ("logistic", "classification", "sklearn.linear_model.LogisticRegression", {}),
    ("lightgbm", "classification", "lightgbm.LGBMClassifier", _ROUNDS),
    ("lightgbm", "regression", "lightgbm.LGBMRegressor", _ROUNDS),
    ("xgboost", "regression", "xgboost.XGBRegressor", _ROUNDS),
    ("catboost", "classification", "catboost.CatBoostClassifier", _ROUNDS),
    ("random_forest", "classification", "sklearn.ensemble.RandomForestClassifier", {"n_estimators": 20, "n_jobs": -1}),
]
# Each with its exit status. Those with targets get the best of three times.
TARGETED = {
    "fit": 0,
    "--help": 0,
    "runs": 0,
    "fit --set data.targte=y": 2,
    "fit --set model=logistc": 2,
    "fit --set metrics=[rco]": 2,
    "fit --set preprocessing.scale=standrd": 2,
    "evaluate": 0,
}
OTHERS = {
    "fit --set model.params.c=1": 2,
    "init data.csv --target y --output new.yaml": 0,
    "describe data.csv": 0,
    "check": 0,
    "predict --data data.csv --output out.csv": 0,
    "explain": 0,
    "diagnose": 0,
    "report": 0,
    "export": 0,
    "tune --out tuned": 0,
    "compare config tuned": 0,
    "list models": 0,
    "schema": 0,
}


def _small_commands(bench: Bench) -> list[Race]:
    write_config(Path(), SMALL_ROWS, model="logistic")
    script = min(bench.process(sys.executable, "-c", CROSS_VALIDATE)[0] for _ in range(3))
    races = []
    for command, status in (TARGETED | OTHERS).items():
        repeats = 3 if command in TARGETED else 1
        times = [bench.process(*MLRUN, *command.split(), status=status)[0] for _ in range(repeats)]
        races.append(Race(f"`{command}`", SMALL_ROWS, min(times), script))
    return races


def _predictions(bench: Bench) -> list[Race]:
    rows = bench.rows(1_000_000)
    write_table(Path("new.csv"), rows)
    races = []
    for name, task, path, params in (case for case in PREDICTORS if bench.wants(case[0])):
        write_config(Path(), 10_000, task=task, model={"name": name, "params": params, "defaults": "library"})
        bench.process(*MLRUN, "fit", "--set", "cv.strategy=none")
        bench.process(sys.executable, "-c", TRAIN, path, json.dumps(params))
        ours, _ = bench.process(*MLRUN, "predict", "--data", "new.csv", "--output", "ours.csv")
        races.append(Race(f"{name}, {task}", rows, ours, bench.process(sys.executable, "-c", PREDICT)[0]))
    return races


def run(bench: Bench) -> None:
    if not bench.only:
        print("\nBeside a pandas and scikit-learn script that cross-validates a logistic model.")
        print_races("command", _small_commands(bench))
    print("\n`predict` from file to file, beside read_csv, predict or predict_proba, and to_csv.")
    print_races("model", _predictions(bench))
