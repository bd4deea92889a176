"""Open searches, whole process: boosters beside Optuna, `auto` beside AutoGluon and FLAML, time limits."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness import DataSet, geometric_mean, print_header, print_row, run_mlrun, run_peer

Sets = Callable[[str], DataSet]

# mlrun's defaults were worked out on other sets than these.
UNSEEN = (
    *("wine_quality", "caravan", "credit_default", "titanic", "mammography", "hitters"),
    *("bank_marketing", "bike_hourly", "oil_spill", "parkinsons_telemonitoring"),
)
TUNING_CASES = {
    "lightgbm": ("telco_churn", "california_housing", "titanic", "credit_default", "bike_hourly"),
    "xgboost": ("phoneme", "ames", "spambase", "caravan", "bank_marketing"),
    "catboost": ("german_credit", "abalone", "mammography", "hitters", "parkinsons_telemonitoring"),
}
AUTO_SETS = (
    *("adult", "california_housing", "phoneme", "ames", "german_credit"),
    *("wine_quality", "caravan", "credit_default", "titanic", "oil_spill"),
)
# The peers use all their time on these, and at times overrun it, so they are run only at 30 s.
FURTHER_AUTO_SETS = ("letter", "bank_marketing", "bike_hourly", "parkinsons_telemonitoring")
SURROGATE_CASES = (
    *(("lightgbm", name) for name in ("german_credit", "telco_churn", "abalone")),
    *(("xgboost", name) for name in ("german_credit", "phoneme", "abalone")),
    *(("svm", name) for name in ("german_credit", "phoneme")),
)
LIMIT_CASES = (
    ("auto", "adult", 5),
    ("lightgbm", "flights", 10),
    ("auto", "flights", 20),
    ("catboost", "letter", 10),
    ("random_forest", "diamonds", 15),
    ("svm", "phoneme", 5),
    ("auto", "bank_marketing", 120),
)
# Ending the process takes a moment after the limit, and the comparison is of whole processes.
_MARGIN = 0.97


def _marked(name: str) -> str:
    return f"{name} (unseen)" if name in UNSEEN else name


def _summary(label: str, times: Sequence[float], errors: Sequence[float]) -> None:
    print(
        f"{label}: time {geometric_mean(times):.2f}, test error {geometric_mean(errors):.3f}, worst {max(errors):.3f}."
    )


def compare_tuning(data_set: Sets, peers: Path, only: list[str]) -> None:
    print_header("model", "data", "Optuna, s", "mlrun, s", "time ratio", "Optuna's error", "error ratio")
    times, errors = [], []
    for model, name in ((model, name) for model, names in TUNING_CASES.items() for name in names):
        if only and not {model, name} & set(only):
            continue
        theirs, peer = run_peer(peers, "optuna_search.py", data_set(name), model=model)
        config = {"model": model, "search": {"time_limit": _MARGIN * theirs / 4}}
        ours, result = run_mlrun("tune", data_set(name), config)
        times.append(ours / theirs)
        errors.append(result["error"] / peer["error"])
        print_row(model, _marked(name), theirs, ours, times[-1], peer["error"], f"{errors[-1]:.3f}")
    _summary("\nAgainst Optuna", times, errors)


def compare_auto(data_set: Sets, peers: Path, only: list[str], seconds: int) -> None:
    """mlrun gets half the time that the better peer on that set really took, and never more than half the limit."""
    print_header("data", "AutoGluon, s", "FLAML, s", "mlrun, s", "error / AutoGluon's", "error / FLAML's")
    ratios: dict[str, list[tuple[float, float]]] = {"autogluon": [], "flaml": [], "the better on each set": []}
    for name in only or AUTO_SETS + (FURTHER_AUTO_SETS if seconds <= 30 else ()):
        data = data_set(name)
        results = [run_peer(peers, "automl.py", data, peer=peer, seconds=seconds) for peer in ("autogluon", "flaml")]
        better = min(results, key=lambda each: each[1]["error"])
        ours, result = run_mlrun("tune", data, {"search": {"time_limit": _MARGIN * min(better[0], seconds) / 2}})
        for pairs, (theirs, peer) in zip(ratios.values(), [*results, better], strict=True):
            pairs.append((ours / theirs, result["error"] / peer["error"]))
        errors = (f"{result['error'] / peer['error']:.3f}" for _, peer in results)
        print_row(_marked(name), results[0][0], results[1][0], ours, *errors)
    print()
    for peer, pairs in ratios.items():
        _summary(f"At {seconds} s, against {peer}", *zip(*pairs, strict=True))


def compare_surrogates(data_set: Sets, only: list[str]) -> None:
    print_header("model", "data", "gp / tpe: CV error", "test error", "time")
    ratios = []
    for model, name in SURROGATE_CASES:
        if only and not {model, name} & set(only):
            continue
        figures = []
        for surrogate in ("gp", "tpe"):
            config = {"model": model, "search": {"surrogate": surrogate, "trials": 32}}
            seconds, result = run_mlrun("tune", data_set(name), config)
            score = result["best"]["cv"][result["metric"]]["mean"]
            figures.append((1 - score if result["metric"] == "roc" else score, result["error"], seconds))
        ratios.append([gp / tpe for gp, tpe in zip(*figures, strict=True)])
        print_row(model, name, *(f"{ratio:.3f}" for ratio in ratios[-1]))
    print_row("geometric mean", "", *(f"{geometric_mean(column):.3f}" for column in zip(*ratios, strict=True)))


def check_limits(data_set: Sets, only: list[str]) -> None:
    print_header("model", "data", "limit, s", "took, s", "within 5% + 2 s", "candidates")
    for model, name, limit in LIMIT_CASES:
        if not only or {model, name} & set(only):
            took, result = run_mlrun("tune", data_set(name), {"model": model, "search": {"time_limit": limit}})
            print_row(model, name, limit, f"{took:.1f}", took <= 1.05 * limit + 2, len(result["candidates"]))
