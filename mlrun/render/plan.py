"""The terminal views of `check` and `init`."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console

from mlrun.core.wording import counted, first_few
from mlrun.render.console import heading, indented, next_steps, pairs, styled
from mlrun.render.problem import show_problem
from mlrun.render.verdicts import show_findings
from mlrun.results.plan import PlannedModel, RunPlan, StarterConfig, Workload

_MOST_FEATURES = 12


def show_outlook(console: Console, outlook: RunPlan, config_words: Sequence[str] = ()) -> None:
    """`config_words` are the arguments that would give `fit` the same config."""
    first, *others = outlook.metrics
    chosen = {
        "features": first_few(outlook.data.features, _MOST_FEATURES),
        "metrics": ", ".join([f"{first} (chooses)", *others]),
    }
    show_problem(console, outlook.name, outlook.task, outlook.data, outlook.assumed | chosen)
    _show_steps(console, outlook.models)

    heading(console, "Work", "shared fits and racing can make it less")
    pairs(console, {"fit": _work(outlook.fit), "tune": _work(outlook.tune)})
    show_findings(console, outlook.findings)
    console.print()
    if any(finding.stops for finding in outlook.findings):
        console.print("`fit` and `tune` will stop until the findings above are settled. Nothing was written.")
        return
    console.print("The config and the data can be run. Nothing was trained or written.")
    verbs = ["fit"] if outlook.tune.refusal or outlook.tune == outlook.fit else ["fit", "tune"]
    next_steps(console, [["mlrun", verb, *config_words] for verb in verbs])


def _show_steps(console: Console, models: Sequence[PlannedModel]) -> None:
    """Models that get the same steps are listed together."""
    sharing: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for model in models:
        sharing[tuple(model.steps)].append(f"{model.part_of}: {model.model}" if model.part_of else model.model)
    heading(console, "Steps", "fitted inside each fold")
    for steps, names in sharing.items():
        indented(console, styled(", ".join(names), "cyan"))
        for step in steps or ["none needed"]:
            indented(console, step, depth=2)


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
