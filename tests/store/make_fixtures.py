"""Makes the stored runs that every later version must open: python tests/store/make_fixtures.py

Once a format is released its runs are never made again. A new format gets a new folder beside them.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import mlrun
from mlrun.core.document import FORMAT

FIXTURES = Path(__file__).absolute().parent / "fixtures"
FEW_ROUNDS = {"n_estimators": 5}
RUNS = {
    "linear": ("amount", "ridge"),
    "lightgbm": ("churn", {"name": "lightgbm", "params": FEW_ROUNDS}),
    "xgboost": ("size", {"name": "xgboost", "params": FEW_ROUNDS}),
    "catboost": ("churn", {"name": "catboost", "params": {**FEW_ROUNDS, "depth": 3}}),
    "stack": ("churn", {"name": "stacking", "members": ["logistic", "decision_tree"], "final": "logistic"}),
    "clustering": (None, {"name": "kmeans", "params": {"n_clusters": 3}}),
}


def table(rows=120):
    random = np.random.default_rng(0)
    age, spend, noise = random.normal(size=(3, rows)).round(2)
    plan = random.choice(["basic", "plus", "max"], rows)
    amount = (2 * age - spend + (plan == "max") + noise).round(2)
    features = {"age": age, "spend": np.where(random.random(rows) < 0.1, np.nan, spend), "plan": plan}
    size = np.array(["small", "medium", "large"])[np.digitize(amount, [-1, 1])]
    return pd.DataFrame({**features, "amount": amount, "churn": np.where(amount > 0.5, "yes", "no"), "size": size})


def make_fixtures():
    folder = FIXTURES / f"format-{FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.chdir(folder)
    table().to_csv("data.csv", index=False)
    for name, (target, model) in RUNS.items():
        data = {"path": "data.csv", "target": target, "features": ["age", "spend", "plan"]}
        task = {} if target else {"task": "clustering"}
        mlrun.fit({"name": name, "data": data, "model": model, **task}, out=name, jobs=1)
        mlrun.predict(name, data="data.csv", output=f"{name}.csv")


if __name__ == "__main__":
    make_fixtures()
