"""One run from start to finish, in a folder that is ready for it."""

import time
from dataclasses import replace
from typing import Any

from mlrun.config.settings import Config
from mlrun.config.writing import dump_config
from mlrun.core.errors import Interrupted, UsageError
from mlrun.core.findings import announce
from mlrun.core.predictions import Predictions
from mlrun.core.progress import Progress
from mlrun.engine.exec.journal import Journal
from mlrun.engine.session import Session, open_session
from mlrun.predictor.predictor import output_in_pieces
from mlrun.results.run import RunResult
from mlrun.run.findings import REFIT_SKIPPED
from mlrun.run.nested_cv import nested_scores, outer_folds
from mlrun.run.saving import best_config, save_training
from mlrun.run.setup import Setup, set_up
from mlrun.run.summary import summarise
from mlrun.run.training import Trained, Training
from mlrun.search.budget import Clock
from mlrun.store import layout
from mlrun.store.run_writer import RunWriter

# Of a time limit, what is kept for scoring the test rows and writing the run.
_SAVING_SECONDS = 0.2
_SAVING_SECONDS_A_CELL = 2e-7
# About how many values are saved for a row besides its probabilities.
_SAVED_COLUMNS = 8
# Under `refit: all`, the rest of the time limit is for the last fit.
_SHARE_BEFORE_REFIT = 0.8


def run_experiment(
    config: Config, frame: Any, writer: RunWriter, progress: Progress, started: float, is_resumed: bool
) -> RunResult:
    progress.stage("Reading the data")
    setup = set_up(config, frame)
    announce(setup.findings, progress)
    is_rewritten = is_resumed or setup.config.split != config.split
    config = setup.config
    tunes, journal = writer.manifest.command == "tune", Journal(writer.folder / layout.JOURNAL)
    with open_session(setup.dataset.rows, setup.scorer, setup.splits.splitter, config, journal) as session:
        _check_same_data(journal, setup)
        if is_rewritten:
            # Only now, so that a refused attempt changes nothing.
            writer.write_text(layout.CONFIG, dump_config(config, writer.folder))
        engine = session.engine(setup.development, setup.splits.folds, progress)
        training = Training(engine, setup.entries, config.search, tunes)
        try:
            result = _train_and_save(setup, session, training, writer, _clock(setup, started), progress)
        except KeyboardInterrupt as interrupt:
            best = f" Best so far: {engine.describe(engine.leader)}." if engine.leader else ""
            raise Interrupted(f"Interrupted.{best}", getattr(interrupt, "exit_status", 130)) from None
        if tunes:
            with writer.path(layout.SEARCH) as path:
                journal.save_scores(path)
    result.seconds = round(time.time() - started, 2)
    writer.finish(result)
    return result


def _check_same_data(journal: Journal, setup: Setup) -> None:
    if journal.remembered("data", lambda: setup.dataset.hash) != setup.dataset.hash:
        raise UsageError(
            f"The data has changed since this search began: {setup.config.data.path or 'the DataFrame'}.",
            hint="Restore it, or start a new search without --resume.",
        )


def _clock(setup: Setup, started: float) -> Clock:
    limit, rows = setup.config.search.time_limit, setup.dataset.rows
    cells = len(rows) * (len(setup.task.classes) + _SAVED_COLUMNS)
    return Clock(started + limit - _SAVING_SECONDS - cells * _SAVING_SECONDS_A_CELL) if limit else Clock()


def _train_and_save(
    setup: Setup, session: Session, training: Training, writer: RunWriter, clock: Clock, progress: Progress
) -> RunResult:
    command, outer = writer.manifest.command, outer_folds(setup)
    nested = None
    if outer:
        share = clock.share(len(outer) / (len(outer) + 1))
        nested = nested_scores(setup, session, outer, command == "tune", share, progress)
    expected = None if clock.is_limited or training.expected_trials == 1 else training.expected_trials
    progress.stage("Searching" if command == "tune" else "Cross-validating", expected)
    trained = training.run(clock.share(_SHARE_BEFORE_REFIT) if setup.refits_on_test_rows else clock)
    tested = _test(setup, trained, session.executor.placement.cores)
    final = trained.learner
    best = best_config(setup.config, trained.winner, writer.folder)
    if setup.refits_on_test_rows:
        refitted = training.final_fits.refitted_in_time(trained.winner, setup.all_rows, clock.deadline)
        if refitted is None:
            setup = replace(setup, config=setup.config.model_copy(update={"refit": "development"}))
            skipped = REFIT_SKIPPED("The saved model has not learned from the test rows: there was no time left.")
            trained = replace(trained, findings=[*trained.findings, skipped])
        else:
            final = refitted
    progress.stage("Saving the run")
    held_out = save_training(writer, setup, training, trained, tested, final)
    writer.write_text(layout.CONFIG, dump_config(setup.config, writer.folder))
    writer.write_text(layout.BEST, best)
    return summarise(setup, training, trained, held_out, nested, folder=writer.folder, command=command)


def _test(setup: Setup, trained: Trained, threads: int) -> Predictions | None:
    rows = setup.test_rows
    if not len(rows):
        return None
    output = output_in_pieces(trained.learner, rows, threads)
    return trained.finish.applied_to(setup.scorer.predictions(rows, output, trained.learner.feature_count), rows)
