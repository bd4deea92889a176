"""Writes settings as the shortest config that loads back equal."""

import os
from pathlib import Path
from typing import Any

from mlrun.config import yaml_text
from mlrun.config.parts import Duration
from mlrun.config.settings import Choice, Config, ModelEntry, Section

PATH_KEYS = ("path", "test_path")


def to_mapping(config: Config, relative_to: Path | None) -> dict[str, Any]:
    """Plain data without the defaults. Paths are relative to the folder `relative_to`, or absolute without one."""
    # The name is always written, because its default is the stem of whichever file holds it.
    mapping = {"name": config.name, **written(config)}
    for key in PATH_KEYS:
        path = getattr(config.data, key)
        if path and relative_to and path.drive == relative_to.absolute().drive:
            mapping["data"][key] = Path(os.path.relpath(path, relative_to)).as_posix()
    if len(config.model) == 1:
        mapping["model"] = mapping["model"][0]
    return mapping


def dump_config(config: Config, relative_to: Path | None) -> str:
    return yaml_text.dump(to_mapping(config, relative_to))


def written(value: Any, *, keep_set: bool = False) -> Any:
    """Any part of the settings as plain data. `keep_set` keeps what was set to its default on purpose."""
    if isinstance(value, Choice | Duration):
        return written(value.written())
    if isinstance(value, Section):
        return _written_section(value, keep_set)
    if isinstance(value, dict):
        return {key: written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [written(item) for item in value]
    if isinstance(value, Path):
        return value.as_posix()
    return value.tolist() if hasattr(value, "tolist") else value


def _written_section(section: Section, keep_set: bool) -> Any:
    mapping = {}
    for key, field in type(section).model_fields.items():
        value = getattr(section, key)
        if isinstance(section, ModelEntry) and key == "preprocessing":
            # `scale: auto` here is not a default: it undoes the experiment's own `scale`.
            if steps := written(value, keep_set=True):
                mapping[key] = steps
        elif value != field.default or (keep_set and key in section.model_fields_set and value != {}):
            mapping[key] = written(value)
    return mapping["name"] if isinstance(section, ModelEntry) and len(mapping) == 1 else mapping
