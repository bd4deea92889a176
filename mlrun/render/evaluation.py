"""The terminal view of `evaluate`."""

from rich.console import Console

from mlrun.core.wording import counted
from mlrun.render.classes import show_confusion, show_reliability
from mlrun.render.console import heading, indented, styled, table
from mlrun.render.curves import show_curves
from mlrun.render.numbers import UNDEFINED, interval, number
from mlrun.render.verdicts import show_findings, show_gates
from mlrun.results.run import Evaluation


def show_evaluation(console: Console, evaluation: Evaluation) -> None:
    console.print(styled(evaluation.run, "bold"), soft_wrap=True)
    for sentence in circumstances(evaluation):
        console.print(sentence)
    show_curves(console, evaluation.curves)
    if evaluation.confusion:
        show_confusion(console, evaluation.confusion, evaluation.threshold)
    if evaluation.calibration:
        show_reliability(console, evaluation.calibration)
    # After the plots, so that the numbers are what stays on the screen.
    if evaluation.metrics:
        heading(console, "Scores")
        headers, *rows = score_rows(evaluation)
        scores = table(*headers, numeric=range(1, len(headers)))
        for metric, value, *rest in rows:
            scores.add_row(metric, styled(value, "bold"), *rest)
        indented(console, scores)
    show_gates(console, evaluation.gates)
    show_findings(console, evaluation.findings)


def circumstances(evaluation: Evaluation) -> list[str]:
    """Sentences on what was scored."""
    sentences = [f"Scored on {evaluation.scored} ({counted(evaluation.rows, 'row')})."]
    sentences += _training_overlap(evaluation)
    if evaluation.positive is not None:
        cut = "" if evaluation.threshold is None else f", above a probability of {evaluation.threshold:.4g}"
        sentences.append(f"The positive class is '{evaluation.positive}'{cut}.")
    if evaluation.baseline:
        sentences.append(f"The baseline is {evaluation.baseline.run}, on the same rows.")
    if quality := evaluation.intervals:
        sentences.append(
            f"The {quality.level * 100:g}% prediction intervals covered {quality.coverage:.1%} of the rows, "
            f"with a mean width of {number(quality.mean_width)}."
        )
    return sentences


def _training_overlap(evaluation: Evaluation) -> list[str]:
    if evaluation.training_rows is None:
        return []
    trained, grouped = evaluation.training_rows, evaluation.training_group_rows
    of_groups = f", and on the groups of {grouped:,} more" if grouped else ""
    sentences = [f"The model was trained on {trained:,} of the file's rows{of_groups}."]
    if evaluation.task == "clustering" or evaluation.baseline or not (trained or grouped):
        return sentences
    if not evaluation.all_rows:
        sentences.append("Those were left out; --all-rows scores them too.")
    elif evaluation.gates:
        sentences.append("The gates read only the other rows.")
    return sentences


def score_rows(evaluation: Evaluation) -> list[list[str]]:
    """The table of scores, headers first."""
    scores = evaluation.metrics
    columns = {"metric": list(scores), "score": [number(score.value) for score in scores.values()]}
    if evaluation.task != "clustering":
        columns["95% interval"] = [interval(score.low, score.high) for score in scores.values()]
    if evaluation.baseline:
        before = {name: score.value for name, score in evaluation.baseline.metrics.items()}
        columns["baseline"] = [number(before.get(name)) for name in scores]
        columns["change"] = [_change(score.value, before.get(name)) for name, score in scores.items()]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _change(now: float | None, before: float | None) -> str:
    if now is None or before is None:
        return UNDEFINED
    return ("+" if now > before else "") + number(now - before, like=now)
