"""Lets LightGBM and XGBoost load without scikit-learn and pandas, in a process that is mlrun's own.

Both import those for their optional wrappers, which takes longer than a small experiment. mlrun uses only their native
interfaces, so it tells them that the two are not installed. Any other module still finds them.
"""

import sys
from types import FrameType
from typing import Any

_BOOSTERS = ("lightgbm", "xgboost")
_ASKERS = tuple(f"{booster}.compat" for booster in _BOOSTERS)


class _Finder:
    has_refused = False

    def find_spec(self, name: str, *_search: Any) -> None:
        if name in ("sklearn", "pandas") and _importing_module() in _ASKERS:
            self.has_refused = True
            raise ModuleNotFoundError(name)


def _importing_module() -> str:
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "") if frame else ""


_FINDER = _Finder()


def begin() -> None:
    sys.meta_path.insert(0, _FINDER)


def end() -> None:
    """Call this before a user's own code is imported: it may want the wrappers, so the boosters must load anew."""
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)
        for name in [name for name in sys.modules if _FINDER.has_refused and name.partition(".")[0] in _BOOSTERS]:
            del sys.modules[name]
