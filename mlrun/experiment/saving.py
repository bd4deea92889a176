"""Writes a finished training into its run folder."""

from pathlib import Path

import numpy as np

from mlrun.config.settings import Config, Search
from mlrun.config.writing import dump_config
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.data.drift import profile_rows
from mlrun.data.hashing import hash_rows
from mlrun.data.writing import TableWriter, labelled
from mlrun.engine.trials import Trial
from mlrun.experiment.setup import Setup
from mlrun.experiment.training import Trained, Training
from mlrun.predictor.conformal import ErrorSizes
from mlrun.predictor.learners import Learner
from mlrun.predictor.predictor import Predictor, Probe, prediction_columns
from mlrun.store import layout
from mlrun.store.held_out import HeldOut, ScoredRows
from mlrun.store.model_file import save_object
from mlrun.store.run_writer import RunWriter

# As text, predictions take many times the memory of their numbers.
_ROWS_AT_ONCE = 100_000


def save_training(
    writer: RunWriter, setup: Setup, training: Training, trained: Trained, tested: Predictions | None, final: Learner
) -> None:
    """`final` is the model to save: the one that was tested, or that one fitted again on all rows."""
    has_errors = setup.task.kind == "regression"
    errors = ErrorSizes.of(trained.held_out) if has_errors and trained.held_out else None
    rows = setup.training_rows
    predictor = Predictor(
        setup.dataset.schema, setup.task, final, trained.finish, errors, profile_rows(rows), Probe.of(final, rows)
    )
    with writer.path(layout.MODEL) as path:
        save_object(predictor, path)
    held_out = _held_out(setup, training, trained, tested, errors)
    with writer.file(layout.HELD_OUT) as file:
        held_out.save(file)
    with writer.path(layout.PREDICTIONS) as path:
        _write_predictions(path, setup, held_out)


def best_config(config: Config, winner: Trial, folder: Path) -> str:
    """The config that `fit` runs to the winner's scores."""
    changes = {"model": [winner.entry], "search": Search(), "cv": config.cv.model_copy(update={"nested": None})}
    return dump_config(config.model_copy(update=changes), folder)


def _held_out(
    setup: Setup, training: Training, trained: Trained, tested: Predictions | None, errors: ErrorSizes | None
) -> HeldOut:
    dataset, folding = setup.dataset, training.engine.folding
    hashes = hash_rows(dataset.rows, setup.task.classes)
    nothing = setup.scorer.predictions(
        dataset.rows.take(slice(0)), np.empty((0, len(setup.task.classes)) if setup.task.is_classification else 0)
    )
    out_of_fold = nothing if trained.held_out is None else training.engine.finished(trained.held_out, trained.winner)
    repeats, folds = folding.repeats_and_numbers
    return HeldOut(
        test=ScoredRows(nothing if tested is None else tested, dataset.row_numbers[setup.test], hashes[setup.test]),
        out_of_fold=ScoredRows(out_of_fold, dataset.row_numbers[folding.positions], hashes[folding.positions]),
        repeats=repeats,
        folds=folds,
        development_rows=dataset.row_numbers[setup.development.train],
        development_hashes=hashes[setup.development.train],
        error_sizes=errors.ascending if errors else np.empty(0),
    )


def _write_predictions(path: Path, setup: Setup, held_out: HeldOut) -> None:
    classes = setup.task.classes or setup.dataset.schema.labels
    no_fold = np.ma.masked_all(len(held_out.test.row_numbers), dtype=int)
    parts: list[tuple[str, ScoredRows, Array, Array]] = [
        ("development", held_out.out_of_fold, held_out.repeats, held_out.folds),
        ("test", held_out.test, no_fold, no_fold),
    ]
    with TableWriter(path) as table:
        for part, scored, repeats, folds in parts:
            in_order = np.lexsort((scored.row_numbers, np.ma.filled(repeats, 0)))
            for order in np.array_split(in_order, len(in_order) // _ROWS_AT_ONCE + 1):
                predictions = scored.predictions.take(order)
                columns = prediction_columns(setup.task, predictions.output, predictions.threshold)
                if setup.task.is_classification:
                    columns["prediction"] = labelled(columns["prediction"], classes)
                is_value = setup.task.kind == "regression"
                place = {"row": scored.row_numbers[order], "part": labelled(np.zeros(len(order), int), [part])}
                actual = predictions.actual if is_value else labelled(predictions.actual, classes)
                table.write({**place, "repeat": repeats[order], "fold": folds[order], "actual": actual, **columns})
