"""A stored run may name the user's own code, which runs only when they say that they trust it."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from mlrun.core.errors import StoredRunError
from mlrun.core.user_code import allow_imports_from, is_user_name
from mlrun.store.stored_run import StoredRun

if TYPE_CHECKING:
    from mlrun.predictor.predictor import Predictor


def _allow_own_modules(run: StoredRun) -> None:
    allow_imports_from(Path.cwd())
    if run.manifest.config_file:
        allow_imports_from(Path(run.manifest.config_file).absolute().parent)


def require_trust(run: StoredRun, names: Iterable[str], trust: bool) -> None:
    """`names` come from the run's stored config."""
    if trust:
        _allow_own_modules(run)
    elif own := [name for name in names if is_user_name(name)]:
        hint = "Add --trust if you know where the run came from."
        raise StoredRunError(f"The run {run} would import and run '{own[0]}'.", hint=hint)


def trusted_predictor(run: StoredRun, trust: bool, *, as_tested: bool = False) -> "Predictor":
    from mlrun.core.library_warnings import quiet_libraries

    if trust:
        _allow_own_modules(run)
    with quiet_libraries():
        return run.predictor(trust, as_tested=as_tested)
