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
PREDICT = """
import joblib, pandas as pd
output = joblib.load("model.joblib").predict_proba(pd.read_csv("new.csv").drop(columns="y"))
columns = {"prediction": output.argmax(axis=1), "probability_0": output[:, 0], "probability_1": output[:, 1]}
pd.DataFrame(columns).to_csv("plain.csv", index=False)
"""
# Each with its exit status. The first five have targets, and get the best of three times.
COMMANDS = {
    "fit": 0,
    "--help": 0,
    "runs": 0,
    "fit misspelt.yaml": 2,
    "evaluate": 0,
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
    Path("misspelt.yaml").write_text(json.dumps({"data": {"path": "data.csv", "targte": "y"}}))
    script = min(bench.process(sys.executable, "-c", CROSS_VALIDATE)[0] for _ in range(3))
    races = []
    for position, (command, status) in enumerate(COMMANDS.items()):
        times = [bench.process(*MLRUN, *command.split(), status=status)[0] for _ in range(3 if position < 5 else 1)]
        races.append(Race(f"`{command}`", SMALL_ROWS, min(times), script))
    return races


def _predictions(bench: Bench) -> list[Race]:
    import joblib
    import pandas as pd
    from lightgbm import LGBMClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = bench.rows(1_000_000)
    write_table(Path("new.csv"), rows)
    races = []
    for name, params, estimator in [
        ("logistic", {}, make_pipeline(StandardScaler(), LogisticRegression())),
        ("lightgbm", {"n_estimators": 100}, LGBMClassifier(verbose=-1)),
    ]:
        write_config(Path(), 10_000, model={"name": name, "params": params, "defaults": "library"})
        bench.process(*MLRUN, "fit", "--set", "cv.strategy=none")
        table = pd.read_csv("data.csv")[:8000]
        joblib.dump(estimator.fit(table.drop(columns="y"), table["y"]), "model.joblib")
        ours, _ = bench.process(*MLRUN, "predict", "--data", "new.csv", "--output", f"{name}.csv")
        races.append(Race(name, rows, ours, bench.process(sys.executable, "-c", PREDICT)[0]))
    return races


def run(bench: Bench) -> None:
    print("\nBeside a pandas and scikit-learn script that cross-validates a logistic model.")
    print_races("command", _small_commands(bench))
    print("\n`predict` from file to file, beside read_csv, predict_proba and to_csv.")
    print_races("model", _predictions(bench))
