"""Writes a run's model as an MLflow pyfunc folder. `mlrun.store.pyfunc` loads it again."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from mlrun.core.errors import UsageError
from mlrun.core.library_warnings import log_library_warnings
from mlrun.exporting.dependencies import Dependencies
from mlrun.predictor.predictor import Predictor
from mlrun.store import layout
from mlrun.store.stored_run import StoredRun

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Else the lock file of whatever project is in the working folder would be saved as the model's environment.
    "MLFLOW_UV_AUTO_DETECT": "false",
}


def check_can_export(folder: Path) -> None:
    """Raise unless MLflow is installed, and `folder` is new or empty."""
    if find_spec("mlflow") is None:
        raise UsageError("Exporting needs MLflow.", hint='In mlrun\'s source folder, run: pip install ".[mlflow]"')
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists and is not an empty folder.", hint="Choose another --output.")


def write_mlflow_model(run: StoredRun, predictor: Predictor, dependencies: Dependencies, folder: Path) -> None:
    """Write the model of `run` to `folder`, whole or not at all."""
    destination = folder.resolve()
    if any(destination.is_relative_to(source.resolve()) for source in dependencies.code):
        raise UsageError(f"{folder} is inside code that the model must carry.", hint="Choose another --output.")
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Built beside its place and then moved, so that a failure leaves nothing that looks like a model.
    with TemporaryDirectory(prefix=".export-", dir=destination.parent) as scratch:
        run_files = Path(scratch, "run")
        run_files.mkdir()
        for name in (layout.MODEL, layout.MANIFEST):
            shutil.copyfile(run.folder / name, run_files / name)
        built = Path(scratch, "model")
        with _export_environment(), _without_pip_warning(), log_library_warnings():
            _save_pyfunc(predictor, dependencies, run_files, built)
        if destination.exists():
            destination.rmdir()
        built.rename(destination)


def _save_pyfunc(predictor: Predictor, dependencies: Dependencies, run_files: Path, folder: Path) -> None:
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

    signature = None
    if predictor.task.name == "regression":
        # No input types: MLflow would refuse requests that the model reads well, such as integers with missing values.
        signature = ModelSignature(params=ParamSchema([ParamSpec("interval", "double", 0.0)]))
    pyfunc.save_model(
        str(folder),
        loader_module="mlrun.store.pyfunc",
        data_path=str(run_files),
        code_paths=[str(source) for source in dependencies.code],
        pip_requirements=dependencies.requirements,
        signature=signature,
        metadata={"inputs": predictor.schema.inputs, "task": predictor.task.name},
    )


@contextmanager
def _export_environment() -> Iterator[None]:
    """Set MLflow's variables for the export only, so that the caller's own use of MLflow keeps its settings."""
    before = {name: os.environ[name] for name in _ENVIRONMENT if name in os.environ}
    os.environ.update(_ENVIRONMENT)
    try:
        yield
    finally:
        for name in _ENVIRONMENT:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _without_pip_warning() -> Iterator[None]:
    """MLflow warns of an environment that has no pip, which the exported model does not need."""

    def is_about_something_else(record: logging.LogRecord) -> bool:
        return "pip version" not in record.getMessage()

    log = logging.getLogger("mlflow.utils.environment")
    log.addFilter(is_about_something_else)
    try:
        yield
    finally:
        log.removeFilter(is_about_something_else)
