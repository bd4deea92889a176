"""`report`: a stored run as one HTML file."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from mlrun.analysis.report.sections import ReportContents
from mlrun.core.errors import UsageError
from mlrun.core.library_warnings import log_library_warnings
from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import restoring_import_path
from mlrun.evaluation.scored_rows import stored_rows
from mlrun.render.figures import images
from mlrun.render.html_report import report_page
from mlrun.results.outputs import Report
from mlrun.run.reopening import reopen_for_analysis
from mlrun.store.lookup import RunReference, find_run
from mlrun.store.run_data import find_training_data

_FILE_NAME = "report.html"

PathLike = str | os.PathLike[str]


@restoring_import_path()
def report(
    run: RunReference = None,
    *,
    output: PathLike | None = None,
    plots: PathLike | None = None,
    data: Any = None,
    trust: bool = False,
    progress: Progress = SILENT,
) -> Report:
    """Write a run's scores and charts as one HTML page that needs no other file.

    Args:
        run: A run's folder, its name, or the result of `fit` or `tune`. By default the latest run.
        output: The page's path. By default report.html in the run's folder.
        plots: A folder in which to save each chart as a PNG file, too.
        data: The run's own data, where it has moved or was a DataFrame.
        trust: Allow the run to import and run the user's own code that it names.
        progress: Receives the stages of the work as they start.

    Returns:
        A `Report`, with the paths that were written, and a finding for each section that had to be left out.

    Example:
        print(mlrun.report("runs/churn", plots="figures").output)
    """
    stored = find_run(run, progress)
    page = stored.folder / _FILE_NAME if output is None else Path(output)
    if page.exists() and page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{page} exists and is not an HTML file.", hint="Give --output a name that ends in .html.")
    if data is not None:
        # Data that was named must be the right data. Data that is merely gone only costs its sections.
        find_training_data(stored, data)
    held_out = None
    if stored.task.is_supervised and stored.result.headline_source != "none":
        held_out = stored_rows(stored).of_known_classes
    reopen = partial(reopen_for_analysis, stored, data, trust=trust, jobs=None, progress=progress)
    contents = ReportContents(stored, held_out, reopen, data, trust, progress)

    drawings = {}
    saved = []
    with log_library_warnings():
        sections = contents.sections()
        charts = [chart for section in sections for chart in section.charts]
        progress.stage("Drawing", len(charts))
        for chart in charts:
            drawn = images(chart, ["svg"] if plots is None else ["svg", "png"])
            drawings[chart.name] = drawn["svg"]
            if plots is not None:
                saved.append(_write(Path(plots, f"{chart.name}.png"), drawn["png"], "--plots"))
            progress.advance()
    written = _write(page, report_page(stored.result, sections, drawings).encode(), "--output")
    return Report(run=str(stored), output=written, charts=list(drawings), plots=saved, findings=contents.findings)


def _write(path: Path, content: bytes, flag: str) -> str:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}.", hint=f"Choose another place with {flag}."
        ) from error
    return str(path)
