"""Greedy ensemble selection (Caruana et al., 2004): add, again and again, the member that helps the mean most."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mlrun.compose.declaration import EnsembleTrial
from mlrun.config.settings import ModelEntry
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.engine.engine import Engine
from mlrun.engine.scoring import as_loss
from mlrun.engine.trials import SingleTrial
from mlrun.metrics.measures import Measure
from mlrun.predictor.learners import Average, weighted_mean

_STEPS = 25
_MOST_ROWS = 30_000
_FEW_ROWS, _HEDGE_ROWS, _LARGEST_HEDGE = 1000, 80, 0.3


def greedy_weights(outputs: Sequence[Array], truth: Predictions, rows: Array, measure: Measure) -> Array:
    """Weights that sum to 1, learned from the given rows of the members' out-of-fold outputs."""
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    truth = truth.take(rows)
    if truth.task.is_classification:
        # Log loss, whatever the metric: it needs only the true class's probability, and it is steadier than a ranking.
        members = np.array([output[rows, truth.actual] for output in outputs])
        weights = _greedy(members, lambda mean: -np.average(np.log(mean + 1e-12), weights=truth.weight))
        # Few rows may hold none of the rare, costly mistakes of an overconfident member, so the others keep a say.
        hedge = min(_LARGEST_HEDGE, _HEDGE_ROWS / len(rows)) if len(rows) < _FEW_ROWS else 0
        return (1 - hedge) * weights + hedge / len(weights)
    members = np.array([output[rows] for output in outputs])
    return _greedy(members, lambda mean: as_loss(measure, measure.score(replace(truth, output=mean))))


def _greedy(members: Array, loss: Callable[[Array], float]) -> Array:
    counts, total = np.zeros(len(members)), np.zeros(members.shape[1])
    best, lowest = np.eye(len(members))[0], np.inf
    for step in range(1, _STEPS + 1):
        losses = np.nan_to_num([loss((total + member) / step) for member in members], nan=np.inf, posinf=np.inf)
        chosen = int(losses.argmin())
        counts[chosen] += 1
        total += members[chosen]
        if losses[chosen] < lowest:
            best, lowest = counts / step, losses[chosen]
    return best


def learned_weights(engine: Engine, outputs: Sequence[Array], rows: Array | None = None) -> Array:
    truth = engine.held_out(outputs[0])
    return greedy_weights(outputs, truth, np.arange(len(truth)) if rows is None else rows, engine.scorer.primary)


def weighted_ensemble(engine: Engine, entry: ModelEntry, pool: Sequence[SingleTrial]) -> EnsembleTrial:
    """Each prediction that scores the ensemble is combined with weights that were learned without its row."""
    outputs = [engine.out_of_fold(trial) for trial in pool]
    # Predictions with none before them to learn weights from are combined by their plain mean.
    output = weighted_mean(outputs).copy()
    for learn, apply in engine.folding.cross_fits():
        output[apply] = weighted_mean([each[apply] for each in outputs], learned_weights(engine, outputs, learn))
    weights = learned_weights(engine, outputs).tolist()
    return EnsembleTrial(
        written=entry,
        parts=pool,
        weights=weights,
        output=output,
        combine=lambda fitted: Average(fitted, tuple(filter(None, weights))),
        averages_folds=True,
    )
