"""What a run's model needs in order to predict where mlrun is not installed."""

import importlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import packages_distributions, version
from pathlib import Path

from mlrun.config.loading import load_config
from mlrun.config.model_entries import with_members
from mlrun.config.settings import ModelEntry
from mlrun.core.user_code import is_user_name
from mlrun.store import layout
from mlrun.store.model_file import kinds_in
from mlrun.store.stored_run import StoredRun

_ALWAYS = (
    "charset-normalizer",
    "joblib",
    "mlflow-skinny",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "scikit-learn",
    "scipy",
)
_MODULE_BY_KIND = {"lightgbm": "lightgbm", "xgboost": "xgboost", "catboost": "catboost", "estimator": "skops"}


@dataclass(frozen=True)
class Dependencies:
    # Pinned to the installed versions, with which the model has just given its saved predictions.
    requirements: list[str]
    # mlrun is on no package index, and a user's module need not be, so these travel as source.
    code: list[Path]


def dependencies_of(run: StoredRun) -> Dependencies:
    names = set(_model_names(load_config(run.folder / layout.BEST).config.model))
    modules = {name.partition(".")[0] for name in names if is_user_name(name)} - {"mlrun"}
    modules |= {_MODULE_BY_KIND[kind] for kind in kinds_in(run.folder / layout.MODEL) & _MODULE_BY_KIND.keys()}
    providers = packages_distributions() if modules else {}
    installed = {*_ALWAYS, *(name for module in modules for name in providers.get(module, ()))}
    carried = ["mlrun", *sorted(modules - providers.keys())]
    return Dependencies([pin for name in sorted(installed) for pin in _pins(name)], [*map(_source_of, carried)])


def _model_names(entries: Sequence[ModelEntry]) -> Iterator[str]:
    for entry in with_members(entries):
        yield entry.name
        if base := entry.options.get("base"):
            yield base if isinstance(base, str) else base["name"]


def _pins(name: str) -> list[str]:
    release = version(name)
    if name in ("xgboost", "xgboost-cpu"):
        # The small build does not exist for macOS.
        return [f"xgboost-cpu=={release}; sys_platform != 'darwin'", f"xgboost=={release}; sys_platform == 'darwin'"]
    return [f"{name}=={release}"]


def _source_of(name: str) -> Path:
    module = importlib.import_module(name)
    return Path(next(iter(module.__path__)) if hasattr(module, "__path__") else str(module.__file__))
