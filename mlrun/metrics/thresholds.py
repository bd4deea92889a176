"""The threshold that best serves a goal, over every cut that the scores allow."""

from dataclasses import dataclass, replace

import numpy as np

from mlrun.config.settings import PrecisionFloor
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.curves import thinned
from mlrun.metrics.measures import Measure
from mlrun.metrics.ranking import binary_ranking
from mlrun.metrics.tables import confusion
from mlrun.metrics.tally import Tally, ratio
from mlrun.metrics.weights import weighed_rows

PRECISION_OUT_OF_REACH = FindingKind(
    "precision-out-of-reach",
    "warning",
    "No threshold gives the precision that was asked for, so the most precise one is used.",
    "Lower threshold.precision, or improve the model.",
)
RARE_CLASS_MISSED = FindingKind(
    "rare-class-missed",
    "warning",
    "At the threshold in use, the model finds almost none of the rows of the rare class.",
    "Set threshold: f1, threshold: cost with costs, or a number. The probabilities and the ranking are not affected.",
)

_DEFAULT = 0.5
# A class is rare below this share of the rows, and missed when less than this share of it is found.
_RARE, _MISSED = 0.25, 0.2
_ROUNDING = 1e-12
# A user's own metric is called once per cut, so it is tried at no more than this many.
_MOST_CALLS = 200


@dataclass(frozen=True, eq=False)
class ThresholdSweep:
    """By ascending threshold, thinned for a plot."""

    thresholds: Array
    precision: Array
    recall: Array
    specificity: Array
    f1: Array


def check_goal(goal: Measure | PrecisionFloor) -> None:
    if isinstance(goal, Measure) and goal.reads != "decision":
        raise ConfigError(
            f"No threshold changes '{goal.name}'.",
            hint="Use a metric of the predicted class, such as f1, balanced_accuracy, mcc or cost.",
            key="threshold",
        )


def best_threshold(p: Predictions, goal: Measure | PrecisionFloor) -> float:
    """Midway between two scores; of equally good cuts, the nearest to 0.5. It is 0.5 for rows of one class."""
    check_goal(goal)
    if p.task.kind != "binary":
        raise ConfigError("A threshold needs two classes.", hint="Remove it.", key="threshold")
    p = weighed_rows(p)
    if not len(p) or p.actual.min() == p.actual.max():
        return _DEFAULT
    thresholds, tallies = _every_cut(p)
    merit = _floor_merit(tallies, goal) if isinstance(goal, PrecisionFloor) else _merit(p, thresholds, tallies, goal)
    if np.isnan(merit).all():
        return _DEFAULT
    best = thresholds[merit >= np.nanmax(merit) - _ROUNDING * abs(np.nanmax(merit))]
    return float(best[np.abs(best - _DEFAULT).argmin()])


def threshold_findings(p: Predictions, goal: Measure | PrecisionFloor) -> list[Finding]:
    if not isinstance(goal, PrecisionFloor):
        return []
    best = binary_ranking(weighed_rows(p)).precision.max()
    if best >= goal.precision - _ROUNDING:
        return []
    return [PRECISION_OUT_OF_REACH(f"The best precision at any threshold is {best:.3f}, below {goal.precision:g}.")]


def missed_class_findings(p: Predictions, goal: float | Measure | PrecisionFloor) -> list[Finding]:
    """A threshold other than 0.5 was chosen on purpose, so it is questioned only where it finds nothing."""
    if p.task.kind != "binary" or not isinstance(goal, float):
        return []
    counts = np.array(confusion(p).counts)
    sizes = counts.sum(axis=1)
    rare = int(sizes.argmin())
    if not 0 < sizes[rare] < _RARE * sizes.sum():
        return []
    share, recall = sizes[rare] / sizes.sum(), counts[rare, rare] / sizes[rare]
    if recall >= _MISSED or (recall > 0 and goal != _DEFAULT):
        return []
    found = f"At threshold {p.threshold:.3g} the model finds {recall:.0%} of the held-out '{p.task.classes[rare]}' rows"
    return [RARE_CLASS_MISSED(f"{found}, which are {share:.1%} of all.")]


def threshold_sweep(p: Predictions) -> ThresholdSweep:
    thresholds, t = _every_cut(weighed_rows(p))
    recalls, f1 = ratio(t.hits, t.actual), ratio(2 * t.hits, t.actual + t.predicted)
    # Without the first cut, where nothing is predicted positive and precision has no value.
    series = [each[:0:-1] for each in (thresholds, _precision(t), recalls[:, 1], recalls[:, 0], f1[:, 1])]
    kept = thinned(*series)
    return ThresholdSweep(*(each[kept] for each in series))


def _every_cut(p: Predictions) -> tuple[Array, Tally]:
    """From the threshold above every score down to the one below them all."""
    ranking = binary_ranking(p)
    above, below = np.append(1.0, ranking.scores), np.append(ranking.scores, 0.0)
    midpoints = (above + below) / 2
    # Between neighbouring floats the midpoint can round up, and nothing lies between 0 and a score of 0.
    thresholds = np.where(midpoints < above, midpoints, below)
    thresholds[-1] = thresholds[-1] if above[-1] > 0 else -_ROUNDING
    tp, fp = np.append(0, ranking.true_positives), np.append(0, ranking.false_positives)
    tn, fn = fp[-1] - fp, tp[-1] - tp
    actual = np.broadcast_to([fp[-1], tp[-1]], (len(tp), 2))
    return thresholds, Tally(np.array([tn, tp]).T, actual, np.array([tn + fn, tp + fp]).T)


def _precision(t: Tally) -> Array:
    return ratio(t.hits[:, 1], t.predicted[:, 1], otherwise=np.nan)


def _floor_merit(t: Tally, floor: PrecisionFloor) -> Array:
    """Of the cuts precise enough (or else the most precise), those that find the most positives, by precision."""
    precision = _precision(t)
    allowed = precision >= min(floor.precision, np.nanmax(precision)) - _ROUNDING
    return np.where(allowed & (t.hits[:, 1] == t.hits[allowed, 1].max()), precision, np.nan)


def _merit(p: Predictions, thresholds: Array, tallies: Tally, goal: Measure) -> Array:
    of_tally = goal.metric.of_tally
    if of_tally is not None:
        scores = of_tally(tallies, **goal.options)
    else:
        scores = np.full(len(thresholds), np.nan)
        for cut in np.unique(np.linspace(0, len(thresholds) - 1, _MOST_CALLS).round().astype(int)):
            scores[cut] = goal.score(replace(p, threshold=thresholds[cut]))
    return scores if goal.higher_is_better else -scores
