"""`run.json`: what a run is and where it came from. An unfinished run has one too."""

import platform
from functools import cache
from typing import Literal

from mlrun.core.document import Document
from mlrun.store.migrations import RUN_FORMAT

# The libraries whose fitted objects, or whose numbers, end up in a run.
_LIBRARIES = ("mlrun-experiments", "numpy", "scipy", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu", "catboost")


class Manifest(Document):
    format: int = RUN_FORMAT
    name: str
    command: Literal["fit", "tune"]
    # Seconds since 1970.
    started_at: float
    finished_at: float | None = None
    # Relative to the folder that the command ran in, which is how they are found after the run has been moved.
    config_file: str | None = None
    data_files: list[str] = []
    versions: dict[str, str] = {}


@cache
def library_versions() -> dict[str, str]:
    from importlib.metadata import distributions

    found = {name: each.version for name in _LIBRARIES for each in distributions(name=name)}
    return {"python": platform.python_version(), **found}
