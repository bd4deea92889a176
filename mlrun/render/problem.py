"""The first lines of `check`, `fit` and `tune`: what is predicted from how much data, and what was assumed."""

from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

from mlrun.core.wording import counted
from mlrun.render.console import pairs, styled
from mlrun.results.run import DataSummary


def show_problem(console: Console, name: str, task: str, data: DataSummary, assumed: Mapping[str, str]) -> None:
    goal = task if task == "clustering" else f"{task} of '{data.target}'"
    size = f"{counted(data.rows, 'row')}, {counted(len(data.features), 'feature')}"
    console.print(Text.assemble(styled(name, "bold"), styled(f": {goal}; {size}", "")))
    pairs(console, assumed)
