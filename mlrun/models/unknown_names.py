"""Refuses options and parameters that a model does not have, and says so when one only stands in the wrong place."""

from collections.abc import Callable, Collection

from mlrun.core.errors import ConfigError, did_you_mean, suggest
from mlrun.models.declaration import RESCALE, Model, Setting


def check_option_names(model: Model, setting: Setting, parameters: Callable[[], Collection[str]]) -> None:
    """`parameters` is called only for a refusal, since listing them may import the library."""
    for name in setting.options:
        if name in model.options or (name == RESCALE and "clustering" not in model.tasks):
            continue
        if model.canonical_name(name) in parameters():
            hint = "It is a parameter, so it belongs under params."
        else:
            options = f"Its options are {', '.join(model.options)}." if model.options else "It has none."
            hint = did_you_mean(name, model.options) or f"{options} Its parameters go under params."
        raise ConfigError(f"{model.name} has no option '{name}'.", hint=hint, key=f"options.{name}")


def unknown_parameter(model: Model, name: str, known: Collection[str], task: str = "") -> ConfigError:
    """`task` is for a model whose parameters differ between tasks."""
    hint = "It is an option, so it belongs under options." if name in model.options else suggest(name, known)
    problem = f"{model.name} has no parameter '{name}'{f' for {task}' if task else ''}."
    return ConfigError(problem, hint=hint, key=f"params.{name}")
