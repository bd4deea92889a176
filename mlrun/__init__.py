"""mlrun's Python API. Each verb is imported on first use, so that `import mlrun` costs nothing."""

import importlib
from typing import Any

_VERBS = {
    "fit": "fit",
    "tune": "fit",
    "evaluate": "evaluate",
    "predict": "predict",
    "load": "predict",
    "runs": "runs",
    "init": "init",
    "describe": "describe",
    "check": "check",
    "compare": "compare",
    "explain": "explain",
    "diagnose": "diagnose",
    "report": "report",
    "export": "export",
}

__all__ = list(_VERBS)


def __getattr__(name: str) -> Any:
    if name not in _VERBS:
        raise AttributeError(f"module 'mlrun' has no attribute '{name}'")
    return getattr(importlib.import_module(f"mlrun.api.{_VERBS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
