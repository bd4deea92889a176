"""mlrun's Python API. Each verb is imported on first use, so that `import mlrun` costs nothing."""

import importlib
from typing import Any

_VERBS = {
    "fit": "fitting",
    "tune": "fitting",
    "evaluate": "evaluating",
    "predict": "predicting",
    "load": "predicting",
    "runs": "runs",
    "init": "starting",
    "describe": "describing",
    "check": "checking",
    "compare": "comparing",
    "explain": "explaining",
    "diagnose": "diagnosing",
    "report": "reporting",
    "export": "exporting",
}

__all__ = list(_VERBS)


def __getattr__(name: str) -> Any:
    if name not in _VERBS:
        raise AttributeError(f"module 'mlrun' has no attribute '{name}'")
    return getattr(importlib.import_module(f"mlrun.experiment.{_VERBS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
