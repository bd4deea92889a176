"""AutoGluon or FLAML, under a time limit and optimising the benchmark's own metric."""

from pathlib import Path

from job import IS_REGRESSION, JOB, answer, read, test_error

features, target = read("train")
if JOB["peer"] == "autogluon":
    from autogluon.tabular import TabularPredictor

    metric = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "root_mean_squared_error"}[JOB["task"]]
    folder = Path(JOB["answer"]).with_suffix("")
    model = TabularPredictor("target", problem_type=JOB["task"], eval_metric=metric, path=folder, verbosity=0)
    model.fit(features.assign(target=target), time_limit=JOB["seconds"], presets=JOB.get("preset"))
else:
    from flaml import AutoML

    metric = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}[JOB["task"]]
    task = "regression" if IS_REGRESSION else "classification"
    model = AutoML(task=task, metric=metric, time_budget=JOB["seconds"], seed=0, verbose=0)
    model.fit(features, target)
answer(error=test_error(model, *read("test")))
