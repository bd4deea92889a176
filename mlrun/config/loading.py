"""Loads a config from a file or a mapping, with what it extends and what `--set` changes."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlrun.config import yaml_text
from mlrun.config.editing import apply_override, merged
from mlrun.config.settings import Config
from mlrun.config.spelling import shown
from mlrun.config.tree import Block, Budget, locate
from mlrun.config.validation import validate
from mlrun.config.writing import PATH_KEYS, to_mapping
from mlrun.core.encoding import likely_encoding
from mlrun.core.errors import ConfigError, suggest

MAX_BYTES = 1_000_000
MAX_EXTENDS = 20


@dataclass(frozen=True)
class LoadedConfig:
    """`config` has absolute paths. `path` is None for a config that came from a mapping."""

    config: Config
    path: Path | None = None
    tree: Block = field(default_factory=Block, repr=False)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give a config error raised inside this block the file and line of its key."""
        try:
            yield
        except ConfigError as error:
            _locate(error, self.tree, self.path)
            raise


def load_config(source: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> LoadedConfig:
    if isinstance(source, Mapping):
        path, tree = None, _with_inherited(Budget().copy(source), Path(), [])
    else:
        path = _absolute(os.fspath(source), Path())
        tree = _read(path, [])
    for override in overrides:
        apply_override(tree, override)
    if path and tree.get("name") is None:
        tree["name"] = path.stem
    try:
        _anchor_paths(tree, Path())
        return LoadedConfig(validate(Config, tree), path, tree)
    except ConfigError as error:
        _locate(error, tree, path)
        raise


def with_overrides(config: Config, overrides: Sequence[str]) -> Config:
    return load_config(to_mapping(config, None), overrides).config if overrides else config


def _locate(error: ConfigError, tree: Block, path: Path | None) -> None:
    if error.key and not error.where:
        place, error.key = locate(tree, error.key)
        error.where = place or (_short(path) if path else "")


def _read(path: Path, children: list[Path], asked_at: str = "") -> Block:
    """The tree of a file. `children` are the files that led here through `extends`."""
    name = _short(path)
    if path in children or len(children) > MAX_EXTENDS:
        chain = " -> ".join(file.name for file in [*children, path])
        raise ConfigError(
            f"It goes round in a circle or past {MAX_EXTENDS} files: {chain}.", where=asked_at, key="extends"
        )
    tree = yaml_text.parse(_text_of(path, asked_at), name)
    if not isinstance(tree, Block):
        problem = "The config is empty." if tree is None else "This is not a config of `key: value` lines."
        raise ConfigError(problem, hint="`mlrun init DATA --target COLUMN` writes one.", where=name)
    return _with_inherited(tree, path.parent, [*children, path])


def _text_of(path: Path, asked_at: str) -> str:
    name = _short(path)
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        beside = [file.name for file in path.parent.glob("*.y*ml")] if isinstance(error, FileNotFoundError) else []
        hint = suggest(path.name, beside) if beside else ""
        raise ConfigError(f"Cannot read the config {name}: {error.strerror}.", hint=hint, where=asked_at) from error
    if len(raw) > MAX_BYTES:
        hint = "If it is the data, `mlrun init DATA --target COLUMN` writes a config for it."
        raise ConfigError(f"A config may have at most {MAX_BYTES:,} bytes.", hint=hint, where=name)
    encoding = likely_encoding(raw)
    if encoding is None:
        raise ConfigError("This is not a text file.", hint="Save the config as UTF-8.", where=name)
    return raw.decode(encoding).removeprefix("\ufeff")


def _with_inherited(tree: Block, folder: Path, children: list[Path]) -> Block:
    _anchor_paths(tree, folder)
    parent, place = tree.pop("extends", None), tree.places.get("extends", "")
    if parent is None:
        return tree
    if not isinstance(parent, str):
        raise ConfigError(f"It should be one config's path, not {shown(parent)}.", where=place, key="extends")
    return merged(_read(_absolute(parent, folder, place), children, place), tree)


def _anchor_paths(tree: Block, folder: Path) -> None:
    data = tree.get("data")
    for key in PATH_KEYS:
        if isinstance(data, Block) and isinstance(written := data.get(key), str):
            data[key] = str(_absolute(written, folder, data.places.get(key, "")))


def _absolute(written: str, folder: Path, place: str = "") -> Path:
    if not written.strip() or "\0" in written or re.match(r"\w\w+://", written):
        raise ConfigError(f"{shown(written)} is not the path of a local file.", where=place)
    # The os.path forms neither follow links nor fail on an unknown `~name`.
    return Path(os.path.abspath(folder / os.path.expanduser(written.replace("\\", "/"))))  # noqa: PTH100, PTH111


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
