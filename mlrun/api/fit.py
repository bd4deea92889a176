"""`fit` and `tune`."""

import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from mlrun.config.loading import LoadedConfig
from mlrun.config.settings import Config
from mlrun.config.writing import dump_config
from mlrun.core.data_argument import frame_of, path_of
from mlrun.core.errors import Interrupted, NoResultError, RunError, UsageError
from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import restoring_import_path
from mlrun.results.run import RunResult
from mlrun.run.configs import ConfigSource, open_config, relative
from mlrun.run.early_checks import check_spelling
from mlrun.store import layout
from mlrun.store.finding import RunReference, find_run
from mlrun.store.run_writer import RunWriter
from mlrun.store.stored_run import Manifest, StoredRun

Folder = str | os.PathLike[str] | None


@restoring_import_path()
def fit(
    config: ConfigSource = None,
    *,
    data: Any = None,
    overrides: Sequence[str] = (),
    out: Folder = None,
    jobs: int | None = None,
    progress: Progress = SILENT,
    started: float | None = None,
) -> RunResult:
    """Cross-validate each model as configured, refit the best, score it once on the test set, and save a run.

    `config` is a path or a mapping, `data` a DataFrame in place of `data.path`, and `overrides` are as for `--set`.
    `started` is the `time.time()` from which a time limit counts.
    """
    started = started or time.time()
    loaded = open_config(config, _with_flags(overrides, data, jobs), progress)
    return _run(loaded, data, _new_run("fit", loaded, data, out), progress, started)


@restoring_import_path()
def tune(
    config: ConfigSource = None,
    *,
    data: Any = None,
    overrides: Sequence[str] = (),
    out: Folder = None,
    jobs: int | None = None,
    resume: RunReference = None,
    progress: Progress = SILENT,
    started: float | None = None,
) -> RunResult:
    """`fit` with a search. `resume` continues an unfinished search in its folder, or extends a finished one."""
    started, overrides = started or time.time(), _with_flags(overrides, data, jobs)
    if resume is None:
        loaded = open_config(config, overrides, progress)
        return _run(loaded, data, _new_run("tune", loaded, data, out), progress, started)
    from mlrun.run.resuming import resumed_config

    earlier = find_run(resume, progress, finished=False)
    loaded = resumed_config(earlier, config, overrides, progress)
    if earlier.is_finished:
        return _run(loaded, data, _new_run("tune", loaded, data, out, earlier), progress, started)
    if out is not None and Path(out).resolve() != earlier.folder.resolve():
        raise UsageError(f"An unfinished search goes on in its own folder, {earlier}.", hint="Leave out --out.")
    writer = RunWriter.reopen(earlier.folder, earlier.manifest)
    if not earlier.has_usable_scores:
        progress.note("An earlier release began this search, and may have split the rows differently. It starts over.")
        writer.start_over(dump_config(loaded.config, writer.folder))
    return _run(loaded, data, writer, progress, started, is_resumed=True)


def _with_flags(overrides: Sequence[str], data: Any, jobs: int | None) -> list[str]:
    flags = [] if jobs is None else [f"compute.jobs={jobs}"]
    if path := path_of(data):
        # Quoted, so that no file name is read as YAML.
        flags.append("data.path='{}'".format(str(path).replace("'", "''")))
    return [*overrides, *flags]


def _recorded(config: Config, data: Any) -> Config:
    """A run on a DataFrame must not claim to come from the config's file."""
    if frame_of(data) is None:
        return config
    return config.model_copy(update={"data": config.data.model_copy(update={"path": None})})


def _new_run(
    command: Literal["fit", "tune"], loaded: LoadedConfig, data: Any, out: Folder, extended: StoredRun | None = None
) -> RunWriter:
    check_spelling(loaded)
    config = _recorded(loaded.config, data)
    config_file = extended.manifest.config_file if extended else None
    manifest = Manifest(
        name=config.name,
        command=command,
        started_at=time.time(),
        config_file=relative(loaded.path) if loaded.path else config_file,
        data_files=[relative(path) for path in (config.data.path, config.data.test_path) if path and config.data.path],
    )
    writer = RunWriter.create(None if out is None else Path(out), manifest)
    try:
        writer.write_text(layout.CONFIG, dump_config(config, writer.folder))
        if extended and extended.has_usable_scores:
            with writer.file(layout.JOURNAL) as journal:
                journal.write(extended.search_scores())
        writer.write_text(layout.MANIFEST, manifest.to_json())
    except BaseException:
        writer.discard()
        raise
    return writer


def _run(
    loaded: LoadedConfig, data: Any, writer: RunWriter, progress: Progress, started: float, is_resumed: bool = False
) -> RunResult:
    config, can_resume = _recorded(loaded.config, data), writer.manifest.command == "tune"
    how_to_resume = f"mlrun tune --resume {shlex.quote(str(writer.folder))}"
    try:
        with loaded.locating():
            # Imported only now, so that a mistake in the config is reported without waiting for the libraries.
            from mlrun.run.experiment import run_experiment

            return run_experiment(config, frame_of(data), writer, progress, started, is_resumed)
    except BaseException as error:
        if (writer.folder / layout.RESULT).exists():
            raise
        if not can_resume or (not is_resumed and isinstance(error, UsageError | NoResultError)):
            writer.discard()
        elif isinstance(error, KeyboardInterrupt):
            said = str(error) if isinstance(error, Interrupted) else "Interrupted."
            raise Interrupted(f"{said} Continue with: {how_to_resume}", getattr(error, "exit_status", 130)) from None
        elif isinstance(error, RunError) and not isinstance(error, NoResultError):
            error.hint = f"{error.hint} Finished work is kept. Continue with: {how_to_resume}".strip()
        raise
    finally:
        writer.close()
