"""One declaration is all that a new metric takes."""

import subprocess
import sys

import numpy as np
import pandas as pd

# It runs in a process of its own, so that the catalogue of the other tests stays as it is.
SCRIPT = """
from pathlib import Path

import mlrun
from mlrun.metrics.declaration import declare_loss

NAME = "mean_cubed_error"
declare_loss(NAME, "Mean absolute error cubed.", lambda rows: abs(rows.actual - rows.output) ** 3)

config = {"data": {"path": "table.csv", "target": "y"}, "metrics": [NAME], "gates": {NAME: {"max": 1}}}
tuned = mlrun.tune({**config, "model": "ridge", "search": {"trials": 3}}, out="tuned", jobs=1)
baseline = mlrun.fit({**config, "model": "baseline"}, out="baseline", jobs=1)

score = mlrun.evaluate(tuned).metrics[NAME]
assert tuned.metric == NAME and score.low < score.value < score.high
assert tuned.gates[0].passed and not baseline.gates[0].passed
assert mlrun.compare(baseline, tuned).comparisons[0].verdict == "better"
assert mlrun.explain(tuned).metric == NAME
assert mlrun.diagnose(tuned).learning_curve.metric == NAME
assert NAME in Path(mlrun.report(tuned).output).read_text(encoding="utf-8")
"""


def test_a_declared_loss_works_in_every_verb(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, size=300)
    pd.DataFrame({"x": x, "y": x + rng.normal(0, 0.5, size=300)}).to_csv(tmp_path / "table.csv", index=False)
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True)
