"""`describe`."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlrun.analysis.describe import describe_table, roles_of
from mlrun.config.settings import Config
from mlrun.core.data_argument import path_of
from mlrun.core.errors import ConfigError, DataError
from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import restoring_import_path
from mlrun.data.io.opening import opened
from mlrun.data.table import Table, read_table
from mlrun.results.description import Description
from mlrun.run.configs import open_config, relative


@restoring_import_path()
def describe(
    source: Any = None, *, target: str | None = None, overrides: Sequence[str] = (), progress: Progress = SILENT
) -> Description:
    """Every row and column of a data file, a DataFrame, or the data that a config (YAML or a mapping) names."""
    frame = None
    if file := path_of(source):
        source = file if file.suffix.lower() in (".yaml", ".yml") else {"data": {"path": str(file)}}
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
        return describe_table(_table(path or frame, config), config, relative(path) if path else None)


def _table(source: Any, config: Config) -> Table:
    """`fit` never types the columns that it leaves out, so where a stray cell stops that, they are read as levels."""
    try:
        return read_table(source, config.data)
    except DataError:
        with opened(source, config.data) as file:
            roles = roles_of(config, file.names)
            unused = {*file.names} - {*roles.candidates, *roles.special, *roles.insisted}
        if not unused:
            raise
    types = dict.fromkeys(unused, "categorical") | config.data.types
    return read_table(source, config.data.model_copy(update={"types": types}))
