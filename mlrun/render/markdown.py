"""Results as Markdown, for pull requests and CI summaries."""

import re
from collections.abc import Sequence

from mlrun.render.classes import reliability_rows
from mlrun.render.evaluation import circumstances, score_rows
from mlrun.render.numbers import amount, number
from mlrun.render.text import safe
from mlrun.render.verdicts import gate_terms, gate_verdict
from mlrun.results.run import Evaluation

# Markup, an underscore that could open emphasis, and what would make a link, mention or emoji of plain text.
_ACTIVE = re.compile(r"[\\`*\[\]<>|~&#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_MOST_CLASSES = 12


def escaped(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", safe(text))


def markdown_table(rows: Sequence[Sequence[str]], alignment: str = "") -> str:
    """The first row is the header. `alignment` has an l or r for each column; by default only the first is l."""
    sides = alignment or "l".ljust(len(rows[0]), "r")
    header, *body = ([escaped(cell) for cell in row] for row in rows)
    rule = ["--:" if side == "r" else ":--" for side in sides]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *body))


def evaluation_markdown(evaluation: Evaluation) -> str:
    blocks = [f"### {escaped(evaluation.run)}", escaped(" ".join(circumstances(evaluation)))]
    if evaluation.metrics:
        blocks.append(markdown_table(score_rows(evaluation)))
    if evaluation.gates:
        gates = [[gate.metric, gate_verdict(gate), number(gate.value), gate_terms(gate)] for gate in evaluation.gates]
        blocks.append(markdown_table([["gate", "result", "score", "needs"], *gates], "llrl"))
    if (confusion := evaluation.confusion) and len(confusion.labels) <= _MOST_CLASSES:
        counts = [[label, *map(amount, row)] for label, row in zip(confusion.labels, confusion.counts, strict=True)]
        blocks.append(markdown_table([["actual / predicted", *confusion.labels], *counts]))
    if evaluation.calibration:
        blocks.append(markdown_table(reliability_rows(evaluation.calibration)))
    if evaluation.findings:
        lines = (f"- **{found.level}** ({found.code}): {escaped(found.message)}" for found in evaluation.findings)
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"
