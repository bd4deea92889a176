"""`export`: a run's model as a folder that MLflow can serve."""

import os
from pathlib import Path

from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import restoring_import_path
from mlrun.exporting.dependencies import find_dependencies
from mlrun.exporting.mlflow import check_can_export, write_mlflow_model
from mlrun.results.outputs import ExportedModel
from mlrun.store.lookup import RunReference, find_run
from mlrun.store.trust import load_predictor


@restoring_import_path()
def export(
    run: RunReference = None,
    *,
    output: str | os.PathLike[str] | None = None,
    trust: bool = False,
    progress: Progress = SILENT,
) -> ExportedModel:
    """Write a run's model as an MLflow pyfunc folder that needs no mlrun installed. By default it is RUN/mlflow."""
    stored = find_run(run, progress)
    folder = stored.folder / "mlflow" if output is None else Path(output)
    check_can_export(folder)
    progress.stage("Exporting")
    predictor = load_predictor(stored, trust)
    dependencies = find_dependencies(stored)
    write_mlflow_model(stored, predictor, dependencies, folder)
    return ExportedModel(
        run=str(stored),
        output=str(folder),
        model=stored.result.best.label,
        inputs=predictor.schema.inputs,
        threshold=stored.result.threshold,
        requirements=dependencies.requirements,
        code=[source.name for source in dependencies.code],
    )
