"""`report`: a stored run as one HTML file."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mlrun.analysis.report.classes import class_charts, threshold_chart
from mlrun.analysis.report.clusters import count_charts, shape_charts
from mlrun.analysis.report.columns import column_charts
from mlrun.analysis.report.importances import importance_charts
from mlrun.analysis.report.residuals import residual_charts
from mlrun.analysis.report.search import search_charts
from mlrun.analysis.report.surface import has_surface, surface_chart
from mlrun.api.explain import explain
from mlrun.core.errors import UsageError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.library_warnings import quiet_libraries
from mlrun.core.progress import SILENT, Progress
from mlrun.data.dataset.loading import Dataset, load_dataset
from mlrun.evaluation.scored_rows import stored_rows
from mlrun.predictor.learners import FittedPipeline
from mlrun.render.figures import images
from mlrun.render.html_report import report_page
from mlrun.results.charts import Chart, ChartSection
from mlrun.results.outputs import Report
from mlrun.store.finding import RunReference, find_run
from mlrun.store.run_data import own_data
from mlrun.store.stored_run import StoredRun
from mlrun.store.trust import trusted_predictor

SECTION_LEFT_OUT = FindingKind(
    "section-left-out",
    "warning",
    "A part of the report needs the run's data, its model or its own code, and could not have it.",
    "The rest of the report is whole.",
)

_FILE_NAME = "report.html"
_SHUFFLES = 5
# Past this each column is shuffled once, since the work grows with the square of their number.
_MANY_COLUMNS = 500

PathLike = str | os.PathLike[str]


def report(
    run: RunReference = None,
    *,
    output: PathLike | None = None,
    plots: PathLike | None = None,
    data: Any = None,
    trust: bool = False,
    progress: Progress = SILENT,
) -> Report:
    """Write the page to `output`, by default in the run's folder, and each plot as a PNG in the folder `plots`.

    `data` is the run's own data, where it has moved or was a DataFrame.
    """
    stored = find_run(run, progress)
    page = stored.folder / _FILE_NAME if output is None else Path(output)
    if page.exists() and page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{page} exists and is not an HTML file.", hint="Give --output a name that ends in .html.")
    if data is not None:
        # Data that was named must be the right data. Data that is merely gone only costs its sections.
        own_data(stored, data)
    contents, drawings, saved = _Contents(stored, data, trust, progress), {}, []
    with quiet_libraries():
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


@dataclass
class _Contents:
    """Gathers the sections. One that cannot be made says why, and the others still come."""

    run: StoredRun
    data: Any
    trust: bool
    progress: Progress
    findings: list[Finding] = field(default_factory=list)
    # The columns by importance, once that is known.
    ranking: list[str] = field(default_factory=list)

    def sections(self) -> list[ChartSection]:
        result = self.run.result
        sections = [
            self._predictions() if self.run.task.is_supervised else self._attempt("Clusters", self._clusters),
            ChartSection("Search", [*count_charts(result), *search_charts(result)]),
            self._attempt("What the model relies on", self._model),
            self._attempt("Data", self._columns),
        ]
        return [section for section in sections if section.charts or section.note]

    def _attempt(self, title: str, charts: Callable[[], Iterable[Chart]]) -> ChartSection:
        try:
            return ChartSection(title, list(charts()))
        except UsageError as error:
            self.findings.append(SECTION_LEFT_OUT(f"'{title}' is left out. {error}"))
            return ChartSection(title, note=f"Left out. {error}")

    @cached_property
    def _dataset(self) -> Dataset:
        self.progress.stage("Reading the data")
        return load_dataset(*own_data(self.run, self.data))

    def _predictions(self) -> ChartSection:
        result, out_of_fold = self.run.result, self.run.held_out.out_of_fold.predictions
        if result.headline_source == "none":
            return ChartSection(
                "Predictions", note="The run has neither a test set nor folds, so no rows were held out."
            )
        scored = stored_rows(self.run).of_known_classes
        p = scored.predictions
        if not np.isfinite(p.output).all():
            return ChartSection("Predictions", note="Some predictions are not finite numbers, so they cannot be drawn.")
        charts = list(class_charts(p) if p.task.is_classification else residual_charts(p))
        if result.threshold is not None:
            # Whoever picks a threshold from this plot should not spend the test rows on it.
            rows = (out_of_fold, "the out-of-fold rows") if len(out_of_fold) else (p, scored.description)
            charts.append(threshold_chart(rows[0], result.threshold, rows[1]))
        was_refitted = self.run.config.refit == "all" and result.test is not None
        fairness = (
            "predicted before the model learned from them" if was_refitted else "which the model did not learn from"
        )
        return ChartSection("Predictions", charts, f"On {scored.description} ({len(p):,}), {fairness}.")

    def _clusters(self) -> Iterator[Chart]:
        dataset, clustered = self._dataset, self.run.held_out.out_of_fold
        labels = clustered.predictions.output[np.argsort(clustered.row_numbers)]
        learner = trusted_predictor(self.run, self.trust).learner
        if isinstance(learner, FittedPipeline):
            yield from shape_charts(self.run.result, dataset.rows, labels, learner.steps)

    def _model(self) -> Iterator[Chart]:
        repeats = _SHUFFLES if len(self.run.result.data.features) <= _MANY_COLUMNS else 1
        explanation = explain(
            self.run.folder,
            method="permutation",
            repeats=repeats,
            data=self.data,
            trust=self.trust,
            progress=self.progress,
        )
        self.findings += explanation.findings
        self.ranking = [each.feature for each in explanation.importances if each.importance is not None]
        yield from importance_charts(explanation)
        if self.run.task.is_supervised and has_surface(self._dataset.rows):
            yield surface_chart(self._dataset.rows, trusted_predictor(self.run, self.trust))

    def _columns(self) -> Iterator[Chart]:
        return column_charts(self._dataset.rows, self.run.task, self.run.result.data.target, self.ranking)
