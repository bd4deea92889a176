"""`describe`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlrun.analysis.describe.table import describe_table
from mlrun.core.description import Description
from mlrun.core.errors import ConfigError
from mlrun.core.progress import SILENT, Progress
from mlrun.data.table import read_table
from mlrun.experiment.configs import open_config, relative


def describe(
    source: Any = None, *, target: str | None = None, overrides: Sequence[str] = (), progress: Progress = SILENT
) -> Description:
    """Every row and column of a data file, a DataFrame, or the data that a config (YAML or a mapping) names."""
    frame = None
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix.lower() not in (".yaml", ".yml"):
            source = {"data": {"path": os.fspath(source)}}
    elif source is not None and not isinstance(source, Mapping):
        source, frame = {}, source
    loaded = open_config(source, overrides, progress)
    config, path = loaded.config, loaded.config.data.path if frame is None else None
    if target is not None:
        config = config.model_copy(update={"data": config.data.model_copy(update={"target": target})})
    with loaded.locating():
        if frame is None and path is None:
            raise ConfigError("No data is named.", hint="Set it to the file that holds the table.", key="data.path")
        progress.stage("Describing the data")
        return describe_table(read_table(path or frame, config.data), config, relative(path) if path else None)
