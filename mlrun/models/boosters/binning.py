"""Keeps a library's binned form of the rows for the next candidate that bins them the same way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from mlrun.core.rows import Rows
from mlrun.models.declaration import FitContext, Params

# A search over binning parameters must not keep a copy of the table for each value.
_MOST_KEPT = 3


@dataclass(eq=False)
class Binned:
    train: Any
    _valid: Any = None
    _valid_key: tuple[Rows, str] | None = None

    def valid(self, rows: Rows, weighting: Any, build: Callable[[], Any]) -> Any:
        """The validation rows in the same bins, built anew only for other rows or other weights."""
        if self._valid_key != (rows, repr(weighting)):
            self._valid, self._valid_key = build(), (rows, repr(weighting))
        return self._valid


def picked(params: Params, names: Iterable[str]) -> Params:
    return {name: params[name] for name in names if name in params}


def binned(context: FitContext, library: str, binning: Params, build: Callable[[], Any]) -> Binned:
    """`binning` holds everything that `build` depends on besides the training rows."""
    kept: dict[str, Binned] = context.cache.setdefault(("binned", library), {})
    key = repr(binning)
    kept[key] = kept.pop(key) if key in kept else Binned(build())
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    return kept[key]
