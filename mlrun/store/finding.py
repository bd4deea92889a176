"""Finds runs: by folder, by name, or the latest."""

import os
from pathlib import Path

from mlrun.core.errors import StoredRunError, suggest
from mlrun.core.progress import SILENT, Progress
from mlrun.results.run import RunResult
from mlrun.store import layout
from mlrun.store.stored_run import StoredRun

# A run's folder, its name, what `fit` returned, or None for the latest.
RunReference = str | os.PathLike[str] | RunResult | None


def runs_in(folder: Path = layout.RUNS) -> list[StoredRun]:
    return [StoredRun(each) for each in sorted(folder.iterdir()) if _is_run(each)] if folder.is_dir() else []


def _is_run(folder: Path) -> bool:
    return (folder / layout.MANIFEST).exists() or (folder / layout.RESULT).exists()


def last_activity(run: StoredRun) -> tuple[float, str]:
    """When it finished or else started, and its name. A damaged run keeps its place, by its folder's time."""
    try:
        return run.manifest.finished_at or run.manifest.started_at, run.manifest.name
    except StoredRunError:
        return run.folder.stat().st_mtime, run.folder.name


def find_run(
    reference: RunReference, progress: Progress = SILENT, *, finished: bool = True, other_than: StoredRun | None = None
) -> StoredRun:
    """`other_than` is passed over when a name is looked up, so that a run is not taken for its own baseline."""
    written = reference.run if isinstance(reference, RunResult) else None if reference is None else os.fspath(reference)
    folders = [Path(written), layout.RUNS / written] if written else []
    run = next((StoredRun(folder) for folder in folders if _is_run(folder)), None)
    if run is None:
        if any((folder / layout.LOCK).exists() for folder in folders):
            problem = f"The run {written} was stopped before it had begun."
            raise StoredRunError(problem, hint="No work was lost: give the command that started it again.")
        run = _latest(written, finished, other_than)
        progress.note(f"Run: {run} (the latest{f' named {written}' if written else ''})")
    # Either read raises for a run that is damaged or newer, and the second for one that is unfinished.
    _ = run.manifest, finished and run.result
    return run


def _latest(name: str | None, finished: bool, other_than: StoredRun | None) -> StoredRun:
    runs = [(*last_activity(run), run) for run in runs_in() if run.is_finished or not finished]
    matching = [each for each in runs if name in (None, each[1])]
    if other_than and len(matching) > 1:
        matching = [each for each in matching if not each[2].folder.samefile(other_than.folder)]
    if matching:
        return max(matching, key=lambda each: each[0])[2]
    if name is None:
        hint = "A run saved elsewhere with --out must be named: give its folder. `mlrun fit CONFIG` makes a new one."
        raise StoredRunError("There is no finished run under ./runs.", hint=hint)
    known = {word for _, run_name, run in runs for word in (run_name, str(run))}
    hint = suggest(name, sorted(known)) if known else "Give a run's folder; there is none under ./runs."
    raise StoredRunError(f"There is no {'finished ' if finished else ''}run '{name}'.", hint=hint)
