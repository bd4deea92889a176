"""Makes the stored runs that every later version must open: python tests/store/make_fixtures.py

Only missing runs are made: a released one must never be made again. A new format gets a new folder beside the old.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import mlrun
from mlrun.core.document import FORMAT

FIXTURES = Path(__file__).absolute().parent / "fixtures"
FEW_ROUNDS = {"n_estimators": 5}
AUTO = {
    "name": "auto",
    "members": [
        {"name": "gaussian_process", "params": {"expert_rows": 50}},
        {"name": "decision_tree", "params": {"max_depth": 2}, "preprocessing": {"polynomial": "ratios"}},
    ],
}
RUNS = {
    "linear": ("amount", "ridge"),
    "lightgbm": ("churn", {"name": "lightgbm", "params": FEW_ROUNDS}),
    "xgboost": ("size", {"name": "xgboost", "params": FEW_ROUNDS}),
    "catboost": ("churn", {"name": "catboost", "params": {**FEW_ROUNDS, "depth": 3}}),
    "stack": ("churn", {"name": "stacking", "members": ["logistic", "decision_tree"], "final": "logistic"}),
    "auto_classes": ("size", AUTO),
    "auto_values": ("amount", AUTO),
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
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    if not Path("data.csv").exists():
        table().to_csv("data.csv", index=False)
    for name, (target, model) in RUNS.items():
        if Path(name).exists():
            continue
        data = {"path": "data.csv", "target": target, "features": ["age", "spend", "plan"]}
        task = {} if target else {"task": "clustering"}
        mlrun.fit({"name": name, "data": data, "model": model, **task}, out=name, jobs=1)
        mlrun.predict(name, data="data.csv", output=f"{name}.csv")


if __name__ == "__main__":
    make_fixtures()
