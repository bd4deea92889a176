"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ConfigArgument = Annotated[
    Path | None,
    Argument(metavar="CONFIG", help="The config file. By default ./config.yaml, else that of the latest run."),
]
RunArgument = Annotated[
    str | None,
    Argument(metavar="RUN", help="A run's folder or name. By default the latest finished run under ./runs."),
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a config key, as in cv.folds=10. Repeatable.")
]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="The run's folder. By default runs/NAME-TIMESTAMP.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", min=1, help="Cores to use. By default all.")]
Trust = Annotated[bool, Option("--trust", help="Load a run that holds its author's own classes or functions.")]
Interval = Annotated[
    float | None, Option("--interval", metavar="LEVEL", help="Prediction intervals that cover this share, such as 0.9.")
]


def config_words(config: Path | None, overrides: list[str] | None) -> list[str]:
    """The arguments that would give another command the same config."""
    return [*([str(config)] if config else []), *(word for change in overrides or () for word in ("--set", change))]
