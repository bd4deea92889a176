import json
import subprocess
import sys
from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "datasets/breast_cancer.csv"


def mlrun(folder, *arguments, flags=()):
    done = subprocess.run(
        [sys.executable, *flags, "-m", "mlrun", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def write_config(folder, model):
    (folder / "config.yaml").write_text(
        json.dumps({"data": {"path": str(DATA), "target": "diagnosis"}, "model": model})
    )


@pytest.mark.parametrize("model", ["lightgbm", "xgboost"])
def test_a_booster_runs_without_importing_scikit_learn(tmp_path, model):
    write_config(tmp_path, model)
    imported = mlrun(tmp_path, "fit", "--debug", flags=["-X", "importtime"]).stderr
    assert f"{model}.compat" in imported
    assert "sklearn.base" not in imported


def test_a_boosters_own_wrapper_still_works_as_a_users_estimator(tmp_path):
    wrapper = {"name": "lightgbm.LGBMClassifier", "params": {"n_estimators": 30}}
    write_config(tmp_path, [{"name": "lightgbm", "params": {"n_estimators": 1}}, wrapper])
    result = json.loads(mlrun(tmp_path, "fit", "--json").stdout)
    assert result["best"]["model"] == "lightgbm.LGBMClassifier"
    assert len(mlrun(tmp_path, "predict", "--data", DATA, "--trust").stdout.splitlines()) == 570
