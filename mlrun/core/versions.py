"""The versions of the libraries that a run's numbers depend on."""

import hashlib
import platform
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path

MLRUN = "mlrun-experiments"
# The libraries whose fitted objects, or whose numbers, end up in a run.
_NUMERICAL = ("numpy", "scipy", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu", "catboost", "kmedoids", "optuna")
# Two builds of one library, which install into the same folder.
_XGBOOST_BUILDS = ("xgboost", "xgboost-cpu")
_PACKAGE_FOLDER = Path(__file__).parent.parent
_IMPORTED_AT = time.time()


@cache
def library_versions() -> dict[str, str]:
    """Return the installed versions of Python, of mlrun and of the numerical libraries, by package name."""
    from importlib.metadata import distributions

    installed = {}
    for name in (MLRUN, *_NUMERICAL):
        # The first on the import path is the one in use.
        if found := next(iter(distributions(name=name)), None):
            installed[name] = found.version
    if len({installed[name] for name in _XGBOOST_BUILDS if name in installed}) > 1:
        # The build that was installed last has overwritten the other, and only the code knows which that was.
        import xgboost

        overwritten = [name for name in _XGBOOST_BUILDS if installed[name] != xgboost.__version__]
        installed = {name: version for name, version in installed.items() if name not in overwritten}
    return {"python": platform.python_version(), **installed}


def software_fingerprint() -> str:
    """Return a hash of the libraries' versions, the kind of machine, and mlrun's own code, which may be edited."""
    sha256 = hashlib.sha256(repr((library_versions(), platform.system(), platform.machine())).encode())
    for path in sorted(_PACKAGE_FOLDER.rglob("*.py")):
        # An editor's lock file is a link that leads nowhere.
        if not path.is_file():
            continue
        sha256.update(path.read_bytes())
        if _IMPORTED_AT < path.stat().st_mtime < time.time():
            # This process may still run the code from before the edit, so its work is its own.
            sha256.update(repr(_IMPORTED_AT).encode())
    return sha256.hexdigest()


def version_differences(other: Mapping[str, str], *, with_mlrun: bool = False) -> list[tuple[str, str, str]]:
    """Return the name, the other version and the installed one, for each numerical library in which they differ.

    `other` is what `library_versions` gave in another place or at another time. A library that one side lacks has
    made none of that side's numbers, so it is no difference.
    """
    compared = (MLRUN, *_NUMERICAL) if with_mlrun else _NUMERICAL

    def by_library(versions: Mapping[str, str]) -> dict[str, str]:
        return {name.removesuffix("-cpu"): versions[name] for name in compared if name in versions}

    installed = by_library(library_versions())
    return [
        (name, version, installed[name])
        for name, version in by_library(other).items()
        if installed.get(name, version) != version
    ]
