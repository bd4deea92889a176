"""`runs`: list the stored runs."""

from datetime import datetime
from pathlib import Path

from mlrun.core.errors import StoredRunError
from mlrun.results.listings import RunList, RunSummary
from mlrun.store import layout
from mlrun.store.lookup import last_activity, runs_in
from mlrun.store.stored_run import StoredRun


def runs(folder: str | Path = layout.RUNS, *, clear_cache: bool = False) -> RunList:
    """List every run in a folder, including unfinished and damaged ones.

    Args:
        folder: The folder that holds the runs. By default ./runs.
        clear_cache: Also delete the fits that the folder's cache keeps for reuse. The runs stay.

    Returns:
        Each run's status, winner and first score, newest first.

    Example:
        for run in mlrun.runs().runs:
            print(run.name, run.status, run.score)
    """
    newest_first = sorted(runs_in(Path(folder)), key=last_activity, reverse=True)
    listing = RunList(runs=[_summary(run) for run in newest_first])
    if clear_cache:
        from mlrun.store.cache import clear_folder

        listing.cleared_bytes = clear_folder(Path(folder) / layout.CACHE)
    return listing


def _summary(run: StoredRun) -> RunSummary:
    try:
        manifest = run.manifest
        if not run.is_finished:
            return RunSummary(run=str(run), name=manifest.name, status="unfinished", command=manifest.command)
        result = run.result
    except StoredRunError:
        return RunSummary(run=str(run), name=run.folder.name, status="damaged")
    return RunSummary(
        run=str(run),
        name=result.name,
        status="finished",
        command=result.command,
        finished_at=datetime.fromtimestamp(last_activity(run)[0]).isoformat(timespec="seconds"),
        task=result.task,
        model=result.best.label,
        metric=result.metric,
        score=result.headline.get(result.metric),
    )
