"""The text of a first config: what was inferred is spelled out, and what may be wanted next is commented out."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent
from typing import Any

from mlrun.config import yaml_text
from mlrun.config.settings import Config
from mlrun.config.writing import to_mapping
from mlrun.core.wording import counted
from mlrun.data.dataset.checks.sentinels import SENTINEL
from mlrun.data.dataset.dependence.default_split import plain_strategy
from mlrun.run.setup import Setup

_SECTIONS = ("data", "split", "search")
_FEW_TEST_ROWS = 30


@dataclass(frozen=True)
class _Line:
    """A dotted key of at most two parts. A suggestion is written as a comment."""

    key: str
    value: Any
    comment: str = ""
    is_suggestion: bool = False

    def __str__(self) -> str:
        text = yaml_text.dump({self.key.rpartition(".")[2]: self.value}).rstrip("\n")
        text = indent(text, "# ") if self.is_suggestion else text
        text = indent(text, "  ") if "." in self.key else text
        return f"{text:<26}  # {self.comment}" if self.comment else text


def starter_text(setup: Setup, given: Config, folder: Path | None) -> str:
    """`given` is the config before its split was resolved.

    Paths are relative to `folder`, where the config will be, or absolute without one.
    """
    lines = {line.key: line for line in _given(given, folder)}
    for line in _inferred(setup):
        # The target is always written as the file spells it.
        if line.key not in lines or line.key == "data.target":
            lines[line.key] = line
    text = ["# `mlrun check` shows the plan, `mlrun fit` runs it, and `mlrun tune` searches."]
    for name in Config.model_fields:
        section = [line for key, line in lines.items() if key.startswith(f"{name}.")]
        if name in lines:
            text.append(str(lines[name]))
        elif section:
            text += [f"{name}:", *map(str, section)]
    return "\n".join(text) + "\n"


def _given(config: Config, folder: Path | None) -> Iterator[_Line]:
    for name, value in to_mapping(config, folder).items():
        if name in _SECTIONS:
            yield from (_Line(f"{name}.{key}", item) for key, item in value.items())
        else:
            yield _Line(name, value)


def _inferred(setup: Setup) -> Iterator[_Line]:
    task, config = setup.task, setup.config
    yield _Line("task", task.name, "inferred from the target")
    if task.is_supervised:
        yield _Line("data.target", setup.dataset.schema.target)
    if task.positive is not None:
        yield _Line("data.positive", task.positive, "the class to detect")
    if doubted := {name: "keep" for each in setup.findings if each.code == SENTINEL.code for name in each.columns}:
        yield _Line("data.sentinels", doubted, "or the numbers that mean missing there", is_suggestion=True)
    yield _Line("data.drop", [], "columns that the model should not see")
    if not task.is_supervised:
        yield _Line("model", task.default_model, "`mlrun tune` tries each number of clusters")
        return
    if not (config.data.test_path or config.split.column):
        remark = "scored once, after every choice is made"
        if 0 < len(setup.splits.test) < _FEW_TEST_ROWS:
            remark = f"only {counted(len(setup.splits.test), 'row')}: consider 0, with cv.nested"
        yield _Line("split.test_size", config.split.test_size, remark)
        if setup.dataset.split_reason:
            yield _chosen_split(setup)
        dates = [feature.name for feature in setup.dataset.schema.features if feature.type == "date"]
        if dates and not config.split.time:
            yield _Line("split.time", dates[0], "if the model will predict later rows", is_suggestion=True)
    linear = "logistic" if task.is_classification else "ridge"
    yield _Line("model", task.default_model, f"or names, such as [{linear}, lightgbm]")
    yield _Line("metrics", [measure.name for measure in setup.scorer.measures], "the first chooses the winner")


def _chosen_split(setup: Setup) -> _Line:
    split = setup.config.split
    remark = f"{setup.dataset.split_reason}; to undo, replace with strategy: {plain_strategy(setup.task)}"
    return _Line("split.group", split.group, remark) if split.group else _Line("split.time", split.time, remark)
