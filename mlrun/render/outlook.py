"""The terminal views of `check` and `init`."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from mlrun.core.outlook import Outlook, StarterConfig, Workload
from mlrun.core.wording import counted
from mlrun.render.console import heading, indented, next_steps, pairs, styled, table
from mlrun.render.verdicts import show_findings

_MOST_FEATURES = 12


def show_outlook(console: Console, outlook: Outlook, config_words: Sequence[str] = ()) -> None:
    """`config_words` are the arguments that would give `fit` the same config."""
    data = outlook.data
    goal = outlook.task if outlook.task == "clustering" else f"{outlook.task} of '{data.target}'"
    size = f"{counted(data.rows, 'row')}, {counted(len(data.features), 'feature')}"
    console.print(Text.assemble(styled(outlook.name, "bold"), styled(f": {goal}; {size}", "")))
    more = f" and {len(data.features) - _MOST_FEATURES:,} more" if len(data.features) > _MOST_FEATURES else ""
    first, *others = outlook.metrics
    features = ", ".join(data.features[:_MOST_FEATURES]) + more
    pairs(console, {**outlook.assumed, "features": features, "metrics": ", ".join([f"{first} (chooses)", *others])})

    heading(console, "Steps", "fitted inside each fold")
    listed = table("", "")
    for model in outlook.models:
        name = f"{model.part_of}: {model.model}" if model.part_of else model.model
        listed.add_row(name, "; ".join(model.steps) or "none needed")
    indented(console, listed)

    heading(console, "Work", "shared fits and racing can make it less")
    pairs(console, {"fit": _work(outlook.fit), "tune": _work(outlook.tune)})
    show_findings(console, outlook.findings)
    console.print()
    console.print("The config and the data can be run. Nothing was trained or written.")
    verbs = ["fit"] if outlook.tune.refusal or outlook.tune == outlook.fit else ["fit", "tune"]
    next_steps(console, [["mlrun", verb, *config_words] for verb in verbs])


def _work(workload: Workload) -> str:
    if workload.refusal:
        return f"would be refused: {workload.refusal}"
    if workload.candidates is None or workload.fits is None:
        return "as many candidates as the time limit allows"
    return f"{counted(workload.candidates, 'candidate')}, about {counted(workload.fits, 'fit')}"


def show_starter(console: Console, starter: StarterConfig) -> None:
    console.print(f"Wrote {starter.config}:", soft_wrap=True)
    console.print()
    for line in starter.text.splitlines():
        console.print(styled(line, "dim" if line.lstrip().startswith("#") else ""), soft_wrap=True)
    show_findings(console, starter.findings)
    config = [] if starter.config == "config.yaml" else [starter.config]
    next_steps(console, [["mlrun", verb, *config] for verb in ("check", "fit")])
