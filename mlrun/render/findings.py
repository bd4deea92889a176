"""The findings and gates that close most terminal views."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from mlrun.core.findings import Finding
from mlrun.render.console import heading, indented, styled, table
from mlrun.render.numbers import number
from mlrun.results.run import GateResult


def gate_status(gate: GateResult) -> str:
    """How the gate came out, in a word or two."""
    if not gate.checked:
        return "not checked"
    return "passed" if gate.passed else "FAILED"


def gate_bounds(gate: GateResult) -> str:
    """What the gate asks for, in words."""
    terms = []
    if gate.min is not None:
        terms.append(f"at least {gate.min:g}")
    if gate.max is not None:
        terms.append(f"at most {gate.max:g}")
    if gate.max_drop is not None and gate.baseline is not None:
        terms.append(f"no more than {gate.max_drop:g} worse than the baseline's {number(gate.baseline)}")
    elif gate.max_drop is not None:
        terms.append(f"max_drop {gate.max_drop:g} (needs evaluate --baseline)")
    return ", ".join(terms)


def show_gates(console: Console, gates: Sequence[GateResult]) -> None:
    """Print each gate's status, its score and its bounds."""
    if not gates:
        return
    heading(console, "Gates")
    listed = table("", "", "", "", numeric=[2])
    for gate in gates:
        value = "undefined" if gate.value is None else number(gate.value)
        listed.add_row(styled(gate_status(gate), _gate_style(gate)), gate.metric, value, gate_bounds(gate))
    indented(console, listed)


def _gate_style(gate: GateResult) -> str:
    if not gate.checked:
        return "yellow"
    return "green" if gate.passed else "bold red"


def show_findings(console: Console, findings: Sequence[Finding]) -> None:
    """Print the findings, warnings first and with their advice. Other advice is left to `mlrun list findings`."""
    if not findings:
        return
    heading(console, "Findings")
    listed = table("", "")
    advised = set()
    for finding in sorted(findings, key=lambda finding: finding.level != "warning"):
        is_warning = finding.level == "warning"
        text = Text.assemble(styled(finding.message, ""), styled(f" [{finding.code}]", "dim"))
        if is_warning and finding.advice and finding.advice not in advised:
            advised.add(finding.advice)
            text = Text("\n").join([text, styled(finding.advice, "dim")])
        level = "stops fit" if finding.stops else finding.level
        listed.add_row(styled(level, "yellow" if is_warning else "dim"), text)
    indented(console, listed)
