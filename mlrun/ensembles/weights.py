"""Learns `auto`'s weights from its members' out-of-fold outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from mlrun.config.settings import ModelEntry
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import SingleTrial
from mlrun.engine.scoring import as_loss
from mlrun.ensembles.declaration import EnsembleTrial
from mlrun.metrics.measures import Measure
from mlrun.predictor.learners import Average, Blend, BoundedMean, Learner, Product, weighted_mean

_MOST_ROWS, _MOST_PROBABILITIES = 30_000, 120_000
_GREEDY_STEPS = 25
# In units of the summed log loss, so that they count for much on few rows and for little on many: the pull towards
# equal weights, and towards a power of 1.
_EVENNESS, _STEADINESS = 10.0, 10.0
# As a share of each class's frequency.
_FLOOR = 0.005
# A member with less weight is not worth its time in every prediction.
_LEAST_WEIGHT = 0.025


@dataclass(frozen=True)
class Weighting:
    """`weights` add up to 1. Without a rule the outputs are simply averaged."""

    weights: list[float]
    rule: Product | BoundedMean | None = None

    def combined(self, outputs: Sequence[Array]) -> Array:
        used, weights = list(compress(outputs, self.weights)), list(filter(None, self.weights))
        return self.rule.combined(used, weights) if self.rule else weighted_mean(used, weights)

    def learner(self, used: tuple[Learner, ...]) -> Learner:
        weights = tuple(filter(None, self.weights))
        return Blend(used, weights, rule=self.rule) if self.rule else Average(used, weights)


def learn_weighting(
    outputs: Sequence[Array], truth: Predictions, rows: Array, measure: Measure, unscored_targets: Array
) -> Weighting:
    """From the given rows alone. Classes go by log loss, whatever the metric: it is steadier than a ranking."""
    if not truth.task.is_classification:
        bounds = BoundedMean.around(np.concatenate([truth.actual[rows], unscored_targets]))
        return Weighting(_mean_weights(outputs, truth, rows, measure, bounds).tolist(), bounds)
    weights, product = _product_weights(outputs, truth, rows)
    # A lone member's probabilities stay as they are, so that it can be explained as itself.
    return Weighting(weights.tolist(), product if np.count_nonzero(weights) > 1 else None)


def _thinned(rows: Array, most: int) -> Array:
    return rows[:: len(rows) // most + 1]


def _product_weights(outputs: Sequence[Array], truth: Predictions, rows: Array) -> tuple[Array, Product]:
    from scipy.optimize import minimize

    classes = len(truth.task.classes)
    counts = np.bincount(truth.actual[rows], minlength=classes) + 1
    rule = Product(1.0, _FLOOR * counts / counts.sum())
    rows = _thinned(rows, _MOST_PROBABILITIES // classes)
    weight = np.ones(len(rows)) if truth.weight is None else truth.weight[rows] / truth.weight.mean()
    # Shape (members, classes, rows), and relative to each row's true class.
    logs = np.array([rule.logarithms(output[rows]).T for output in outputs])
    logs = np.ascontiguousarray(logs - logs[:, truth.actual[rows], np.arange(len(rows))][:, None])
    flat = logs.reshape(len(outputs), -1)

    def loss_and_gradient(powers: Array) -> tuple[float, Array]:
        scores = (powers @ flat).reshape(logs.shape[1:])
        top = scores.max(axis=0)
        odds = np.exp(scores - top)
        total, excess = odds.sum(axis=0), powers.sum() - 1
        loss = weight @ (np.log(total) + top) + _EVENNESS * powers @ powers + _STEADINESS * excess**2
        gradient = flat @ (odds * (weight / total)).ravel() + 2 * (_EVENNESS * powers + _STEADINESS * excess)
        return loss / len(rows), gradient / len(rows)

    even, bounds = np.full(len(outputs), 1 / len(outputs)), [(1e-6, None)] * len(outputs)
    powers = minimize(loss_and_gradient, even, jac=True, bounds=bounds, options={"ftol": 1e-8}).x
    # Rounding hides the last digits, which may depend on the number of threads.
    weights = (powers / powers.sum()).round(3)
    weights[weights < min(_LEAST_WEIGHT, weights.max())] = 0
    return weights / weights.sum(), replace(rule, power=max(round(float(powers.sum()), 3), 0.001))


def _mean_weights(
    outputs: Sequence[Array], truth: Predictions, rows: Array, measure: Measure, bounds: BoundedMean
) -> Array:
    """Greedy ensemble selection (Caruana et al., 2004): add, again and again, the member that helps the mean most."""
    rows = _thinned(rows, _MOST_ROWS)
    truth, members = truth.take(rows), np.array([output[rows].clip(bounds.low, bounds.high) for output in outputs])
    counts, total = np.zeros(len(members)), np.zeros(len(rows))
    best, lowest = np.eye(len(members))[0], np.inf
    for step in range(1, _GREEDY_STEPS + 1):
        scores = [measure.score(replace(truth, output=(total + member) / step)) for member in members]
        losses = np.nan_to_num([as_loss(measure, score) for score in scores], nan=np.inf, posinf=np.inf)
        chosen = int(losses.argmin())
        counts[chosen] += 1
        total += members[chosen]
        if losses[chosen] < lowest:
            best, lowest = counts / step, losses[chosen]
    return best


def pool_weighting(engine: Engine, outputs: Sequence[Array], rows: Array | None = None) -> Weighting:
    truth = engine.held_out(outputs[0])
    rows = np.arange(len(truth)) if rows is None else rows
    return learn_weighting(outputs, truth, rows, engine.scorer.primary, engine.folding.unscored_targets)


def _warm_up_weighting(engine: Engine, outputs: Sequence[Array]) -> Weighting:
    """From the members' outputs for the rows of the warm-up fold."""
    warm_up = engine.folding.warm_up
    assert warm_up is not None
    truth = engine.scorer.predictions(warm_up.truth, outputs[0])
    earlier_targets = engine.workspace.rows.y[warm_up.part.train]
    return learn_weighting(outputs, truth, np.arange(len(truth)), engine.scorer.primary, earlier_targets)


def weighted_ensemble(engine: Engine, entry: ModelEntry, pool: Sequence[SingleTrial]) -> EnsembleTrial:
    """Each prediction that scores the ensemble is combined with weights that were learned without its row."""
    outputs = [engine.out_of_fold(trial) for trial in pool]
    # The plain mean is left only where the rows are too few to learn weights from.
    output = weighted_mean(outputs).copy()
    for learn, apply in engine.folding.cross_fits():
        output[apply] = pool_weighting(engine, outputs, learn).combined([each[apply] for each in outputs])
    combine_warm_up = None
    if warm_up := engine.folding.warm_up:
        combine_warm_up = _warm_up_weighting(engine, [*map(engine.warm_up_output, pool)]).combined
        output[warm_up.serves] = combine_warm_up([each[warm_up.serves] for each in outputs])
    weighting = pool_weighting(engine, outputs)
    return EnsembleTrial(
        written=entry,
        parts=pool,
        weights=weighting.weights,
        output=output,
        combine=weighting.learner,
        combine_warm_up=combine_warm_up,
        averages_folds=True,
    )
