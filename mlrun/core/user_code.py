"""Finds a user's own class or function by its dotted name."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from mlrun.core.errors import ConfigError


def is_user_name(name: str) -> bool:
    return "." in name


def allow_imports_from(folder: Path) -> None:
    """Let dotted names refer to modules in `folder`. It goes last, so that it can shadow no library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def import_user_object(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise ConfigError(
            f"Cannot import '{name}': {error}.",
            hint="Write it as package.module.Name, and install the package or put the module beside the config.",
        ) from error
