"""Which column of the file plays which part in an experiment."""

from dataclasses import dataclass

from mlrun.config.settings import Config
from mlrun.core.errors import ConfigError
from mlrun.core.wording import listed_ends
from mlrun.data.names import Names


@dataclass(frozen=True)
class Roles:
    # For clustering, the known classes if any.
    target: str | None
    is_clustering: bool
    weight: str | None
    group: str | None
    time: str | None
    test: str | None
    fold: str | None
    # The columns that may become features, and those among them that the user named.
    candidates: tuple[str, ...]
    insisted: frozenset[str]
    # The months, quarters or weeks within `time`, where that holds years.
    time_within: str | None = None

    @property
    def special(self) -> list[str]:
        names = (self.target, self.weight, self.group, self.time, self.time_within, self.test, self.fold)
        return [name for name in names if name]


def assign_roles(config: Config, columns: list[str]) -> Roles:
    data, names = config.data, Names(columns)

    def find(typed: str | None, key: str) -> str | None:
        return None if typed is None else names.find(typed, key)

    def find_all(typed: list[str], key: str) -> list[str]:
        keyed = [(name, f"{key}.{position}") for position, item in enumerate(typed) for name in names.split([item])]
        return list(dict.fromkeys(names.find(name, place) for name, place in keyed))

    is_clustering = _is_clustering(config, columns)
    target = find(data.label, "data.label") if is_clustering else find(data.target, "data.target")
    whole_time, within = _time_columns(config.split.time, names)
    parts = {
        "data.weight": data.weight,
        "split.group": config.split.group,
        "split.time": whole_time,
        "split.column.name": config.split.column.name if config.split.column else None,
        "cv.fold_column": config.cv.fold_column,
    }
    found = {key: find(typed, key) for key, typed in parts.items()}
    weight, group, time, test, fold = found.values()
    dropped = find_all(data.drop, "data.drop")
    chosen = None if data.features is None else find_all(data.features, "data.features")
    for key, name in (*found.items(), ("split.time", within), *(("data.features", name) for name in chosen or [])):
        if name is not None and name == target:
            raise ConfigError(f"'{name}' is what is to be predicted.", hint="Name another column here.", key=key)

    unusable = {target, *dropped} | ({weight, group, test, fold} if chosen is None else set())
    candidates = tuple(name for name in (columns if chosen is None else chosen) if name not in unusable)
    insisted = frozenset([*(chosen or []), *(names.find(name, f"data.types.{name}") for name in data.types)])
    return Roles(target, is_clustering, weight, group, time, test, fold, candidates, insisted, within)


def _time_columns(typed: str | None, names: Names) -> tuple[str | None, str | None]:
    """`year,month` as its two columns, and any other time as itself and None."""
    if typed is None or len(parts := names.split([typed])) == 1:
        return typed, None
    if len(parts) != 2:
        hint = "Name one column, or years and their months, quarters or weeks: year,month."
        raise ConfigError(f"A time cannot be made of {len(parts)} columns.", hint=hint, key="split.time")
    return parts[0], names.find(parts[1], "split.time")


def _is_clustering(config: Config, columns: list[str]) -> bool:
    data = config.data
    if data.target is not None and config.task == "clustering":
        hint = "To score the clusters against known classes, name that column in data.label instead."
        raise ConfigError("Clustering has no target.", hint=hint, key="data.target")
    if data.target is not None and data.label is not None:
        raise ConfigError("A label column is only for clustering.", hint="Remove it or data.target.", key="data.label")
    if data.target is not None:
        return False
    if config.task == "clustering" or (config.task is None and data.label is not None):
        return True
    raise ConfigError(
        "No column to predict is named.",
        hint=f"Set it to one of {listed_ends(columns)}. To look for clusters instead, set task: clustering.",
        key="data.target",
    )
