"""Run machine-learning experiments on tables from Python. Each function is a command of the same name.

    import mlrun

    result = mlrun.fit({"data": {"path": "churn.csv", "target": "churned"}, "model": "logistic"})
    print(result.headline)
    predictions = mlrun.load(result).predict(new_customers)

Each function is imported on first use, so that `import mlrun` and `mlrun --help` load no heavy library.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlrun.api.check import check
    from mlrun.api.compare import compare
    from mlrun.api.describe import describe
    from mlrun.api.diagnose import diagnose
    from mlrun.api.evaluate import evaluate
    from mlrun.api.explain import explain
    from mlrun.api.export import export
    from mlrun.api.fit import fit
    from mlrun.api.init import init
    from mlrun.api.predict import load, predict
    from mlrun.api.report import report
    from mlrun.api.runs import runs
    from mlrun.api.tune import tune

__all__ = [
    "check",
    "compare",
    "describe",
    "diagnose",
    "evaluate",
    "explain",
    "export",
    "fit",
    "init",
    "load",
    "predict",
    "report",
    "runs",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mlrun' has no attribute '{name}'")
    module = "predict" if name == "load" else name
    return getattr(importlib.import_module(f"mlrun.api.{module}"), name)


def __dir__() -> list[str]:
    return __all__
