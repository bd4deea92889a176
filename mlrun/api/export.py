"""`export`."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from mlrun.core.errors import UsageError
from mlrun.core.library_warnings import quiet_libraries
from mlrun.core.progress import SILENT, Progress
from mlrun.exporting.dependencies import Dependencies, dependencies_of
from mlrun.predictor.predictor import Predictor
from mlrun.results.outputs import ExportedModel
from mlrun.store import layout
from mlrun.store.finding import RunReference, find_run
from mlrun.store.stored_run import StoredRun
from mlrun.store.trust import trusted_predictor

_MLFLOW_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Else the lock file of whatever project is in the working folder would be saved as the model's environment.
    "MLFLOW_UV_AUTO_DETECT": "false",
}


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
    if find_spec("mlflow") is None:
        raise UsageError("Exporting needs MLflow.", hint='In mlrun\'s source folder, run: pip install ".[mlflow]"')
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists and is not an empty folder.", hint="Choose another --output.")
    progress.stage("Exporting")
    predictor = trusted_predictor(stored, trust)
    needs = dependencies_of(stored)
    destination = folder.resolve()
    if any(destination.is_relative_to(source.resolve()) for source in needs.code):
        raise UsageError(f"{folder} is inside code that the model must carry.", hint="Choose another --output.")
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Built beside its place and then moved, so that a failure leaves nothing that looks like a model.
    with TemporaryDirectory(prefix=".export-", dir=destination.parent) as scratch:
        with _mlflow_settings(), quiet_libraries():
            built = _save(stored, predictor, needs, Path(scratch))
        if destination.exists():
            destination.rmdir()
        built.rename(destination)
    return ExportedModel(
        run=str(stored),
        output=str(folder),
        model=stored.result.best.label,
        inputs=predictor.schema.inputs,
        threshold=stored.result.threshold,
        requirements=needs.requirements,
        code=[source.name for source in needs.code],
    )


def _save(run: StoredRun, predictor: Predictor, needs: Dependencies, scratch: Path) -> Path:
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

    data, built = scratch / "run", scratch / "model"
    data.mkdir()
    for name in (layout.MODEL, layout.MANIFEST):
        shutil.copyfile(run.folder / name, data / name)
    # No input types: MLflow would refuse requests that the model reads well, such as whole numbers with a gap.
    interval = ParamSchema([ParamSpec("interval", "double", 0.0)])
    pyfunc.save_model(
        str(built),
        loader_module="mlrun.store.pyfunc",
        data_path=str(data),
        code_paths=[str(source) for source in needs.code],
        pip_requirements=needs.requirements,
        signature=ModelSignature(params=interval) if predictor.task.name == "regression" else None,
        metadata={"inputs": predictor.schema.inputs, "task": predictor.task.name},
    )
    return built


@contextmanager
def _mlflow_settings() -> Iterator[None]:
    """Put back afterwards, so that the caller's own use of MLflow keeps its settings."""
    # It warns of every environment that has no pip.
    log = logging.getLogger("mlflow.utils.environment")
    was_disabled, log.disabled = log.disabled, True
    before = {name: os.environ[name] for name in _MLFLOW_SETTINGS if name in os.environ}
    os.environ.update(_MLFLOW_SETTINGS)
    try:
        yield
    finally:
        log.disabled = was_disabled
        for name in _MLFLOW_SETTINGS:
            del os.environ[name]
        os.environ.update(before)
