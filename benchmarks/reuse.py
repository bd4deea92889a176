"""The last experiment again, with one more quick model and one more metric, beside a fresh run of it. Whole process."""

from collections.abc import Callable
from typing import Any

from harness import FIRST_METRIC, DataSet, geometric_mean, print_header, print_row, run_mlrun

MODELS = ["lightgbm", "xgboost", "catboost", "random_forest"]
# Each experiment's command, its config, and its data sets.
EXPERIMENTS: dict[str, tuple[str, dict[str, Any], tuple[str, ...]]] = {
    "list": ("fit", {"model": MODELS}, ("adult", "california_housing")),
    "auto": ("fit", {"model": ["auto"]}, ("phoneme", "bike_hourly")),
    "stacking": ("fit", {"model": [{"name": "stacking", "members": MODELS}]}, ("spambase", "diamonds")),
    "search": ("tune", {"model": ["lightgbm"], "search": {"trials": 30}}, ("credit_default", "abalone")),
}


def compare_reuse(data_set: Callable[[str], DataSet], only: list[str]) -> None:
    print_header("experiment", "data", "fresh, s", "again, s", "faster by", "reused fits", "same scores")
    ratios = []
    for experiment, (verb, config, names) in EXPERIMENTS.items():
        for name in names:
            if only and not {experiment, name} & set(only):
                continue
            data = data_set(name)
            run_mlrun(verb, data, config)
            extended = _extended(config, data)
            again, reusing = run_mlrun(verb, data, extended, cold=False)
            fresh, result = run_mlrun(verb, data, extended)
            ratios.append(fresh / again)
            is_same = _scores(reusing) == _scores(result)
            print_row(experiment, name, fresh, again, ratios[-1], reusing["reused_fits"], "yes" if is_same else "NO")
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x.")


def _extended(config: dict[str, Any], data: DataSet) -> dict[str, Any]:
    model, metric = ("linear", "mae") if data.task == "regression" else ("lda", "brier")
    extended = {**config, "model": [*config["model"], model], "metrics": [FIRST_METRIC[data.task], metric]}
    if "search" in config:
        # The new model gets one trial of its own, so that the search keeps all of its trials.
        extended["model"][-1] = {"name": model, "space": {}}
        extended["search"] = {"trials": config["search"]["trials"] + 1}
    return extended


def _scores(result: Any) -> Any:
    return result["test"], [(each["params"], each["status"], each["cv"]) for each in result["candidates"]]
