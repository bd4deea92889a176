"""Findings about how the candidates and the winner did."""

import math

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.results import Estimate, FoldScores
from mlrun.engine.engine import Engine
from mlrun.engine.scoring import as_loss
from mlrun.engine.units import TIME_LIMIT_ERROR
from mlrun.experiment.calibrating import uncalibrated_findings
from mlrun.experiment.estimates import UNDEFINED_METRIC
from mlrun.experiment.training import Trained, Training
from mlrun.metrics.paired import compare_folds
from mlrun.metrics.thresholds import threshold_findings
from mlrun.search.selection import causes

NO_BETTER_THAN_BASELINE = FindingKind(
    "no-better-than-baseline",
    "warning",
    "Neither cross-validation nor the test set shows the winner to beat a model that ignores the features.",
    "Check the target and the features, or collect more rows. Do not rely on this model.",
)
CANDIDATES_FAILED = FindingKind(
    "candidates-failed",
    "warning",
    "Some candidates raised an error or ran past search.trial_timeout. They have no score and cannot win.",
    "Remove the cause from the model's params or space, or allow more time.",
)
TIME_LIMIT_REACHED = FindingKind(
    "time-limit-reached",
    "info",
    "The time limit cut work short, so another run may end with another model.",
    "For a repeatable result, set search.trials and remove search.time_limit.",
)
NOT_CONVERGED = FindingKind(
    "not-converged",
    "info",
    "The winner's solver stopped at its iteration limit. Its scores are those of the model as it was fitted.",
    "Raise max_iter, or strengthen the penalty.",
)

# One-sided. It is lenient, because this only decides whether to warn.
_CHANCE_LEVEL = 0.1
_FEWEST_FOLDS_TO_TEST = 3


def training_findings(training: Training, trained: Trained) -> list[Finding]:
    engine, winner = training.engine, trained.winner
    found = [*trained.findings, *_undefined_scores(engine, trained)]
    cut = [trial for trial in engine.trials if trial.error == TIME_LIMIT_ERROR]
    found += map(CANDIDATES_FAILED, causes([trial for trial in engine.trials if trial not in cut]))
    if training.final_fits.fell_back:
        found.append(TIME_LIMIT_REACHED("There was no time for the final fit, so the folds' models stand in for it."))
    elif cut:
        found.append(TIME_LIMIT_REACHED(f"The time limit stopped {len(cut)} of {len(engine.trials)} candidates."))
    found += uncalibrated_findings(engine.scorer.finisher, [(winner.label, winner.output_kind)])
    for leaf in winner.leaves():
        found += leaf.candidate.recipe.findings
        if not leaf.converged and leaf is winner:
            found.append(NOT_CONVERGED(f"{leaf.label} did not converge on every fold."))
    goal = engine.scorer.finisher.threshold
    if trained.held_out is not None and not isinstance(goal, float):
        found += threshold_findings(trained.finish.applied_to(trained.held_out), goal)
    return found


def _undefined_scores(engine: Engine, trained: Trained) -> list[Finding]:
    found = []
    for measure in engine.scorer.measures:
        scores = trained.winner.cv.get(measure.name)
        if trained.held_out is None or scores is None or (scores.mean is not None and None not in scores.folds):
            continue
        if not engine.scorer.task.is_supervised:
            found.append(UNDEFINED_METRIC(f"{measure.name} is undefined for the clusters that were found."))
            continue
        span = engine.folding.spans[scores.folds.index(None)] if scores.folds else slice(None)
        reason = measure.why_undefined(engine.finished(trained.held_out, trained.winner).take(span))
        where = f"{scores.folds.count(None)} of {len(scores.folds)} folds" if scores.folds else "the held-out rows"
        rest = "" if scores.mean is None else " Its mean is over the other folds."
        found.append(UNDEFINED_METRIC(f"{measure.name} is undefined on {where}: {reason}.{rest}"))
    return found


def baseline_findings(
    engine: Engine,
    cv: dict[str, FoldScores],
    cv_baseline: dict[str, FoldScores],
    test: dict[str, Estimate] | None,
    test_baseline: dict[str, float | None],
) -> list[Finding]:
    measure = engine.scorer.primary
    evidence = [
        _cv_is_better(engine, cv.get(measure.name), cv_baseline.get(measure.name)),
        _test_is_better(engine, (test or {}).get(measure.name), test_baseline.get(measure.name)),
    ]
    if any(evidence) or evidence == [None, None]:
        return []
    score, plain = test[measure.name].value if test else None, test_baseline.get(measure.name)
    is_behind = score is not None and plain is not None and as_loss(measure, score - plain) > 0
    behind = ", and is behind it on the test rows" if is_behind else ""
    message = f"By {measure.name}, the winner is not clearly better than the baseline{behind}."
    return [NO_BETTER_THAN_BASELINE(message)]


def _cv_is_better(engine: Engine, scores: FoldScores | None, baseline: FoldScores | None) -> bool | None:
    if scores is None or baseline is None or scores.mean is None or baseline.mean is None:
        return None
    is_ahead = as_loss(engine.scorer.primary, scores.mean - baseline.mean) < 0
    folds = zip(baseline.folds, scores.folds, strict=True)
    pairs = [(plain, own) for plain, own in folds if plain is not None and own is not None]
    if len(pairs) < _FEWEST_FOLDS_TO_TEST:
        return is_ahead
    plain_scores, own_scores = zip(*pairs, strict=True)
    chance = compare_folds(plain_scores, own_scores, engine.folding.valid_to_train_ratio).p
    return is_ahead and (chance is None or math.isnan(chance) or chance / 2 < _CHANCE_LEVEL)


def _test_is_better(engine: Engine, score: Estimate | None, baseline: float | None) -> bool | None:
    measure = engine.scorer.primary
    worst = None if score is None else score.low if measure.higher_is_better else score.high
    return None if worst is None or baseline is None else as_loss(measure, worst - baseline) < 0
