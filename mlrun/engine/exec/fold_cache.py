"""Preprocessed folds, shared by every candidate with the same recipe and kept within a memory budget."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from mlrun.core.rows import Rows
from mlrun.pipeline.recipe import Prepared

# Limits on the folds that no fit is using at the moment.
_MAX_IDLE_BYTES = 512 * 2**20
_MAX_IDLE_FOLDS = 64
# A smaller table gets room for this many copies of itself, as its five folds need, but at least half of that limit.
_IDLE_COPIES = 6.5


@dataclass
class PreparedFold:
    """A fold after preprocessing: the fitted steps, the training sets, and any validation rows."""

    prepared: Prepared
    valid: Rows | None
    _spare_caches: list[list[dict[Hashable, Any]]] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        """An estimate of the memory that it holds."""
        row_bytes = sum(rows.nbytes for rows in (*self.prepared.training, self.valid) if rows is not None)
        # Each cache of binned data or decompositions is estimated at half the size of its rows.
        return row_bytes + row_bytes * len(self._spare_caches) // 2

    @contextmanager
    def model_caches(self) -> Iterator[list[dict[Hashable, Any]]]:
        """Lend a `FitContext.cache` for each training set. Binned data is not safe to share between running fits."""
        try:
            caches = self._spare_caches.pop()
        except IndexError:
            caches = [{} for _ in self.prepared.training]
        yield caches
        self._spare_caches.append(caches)


@dataclass
class _Entry:
    building: threading.Lock = field(default_factory=threading.Lock)
    fold: PreparedFold | None = None
    users: int = 0


class FoldCache:
    """A thread-safe cache that evicts the least recently used folds."""

    def __init__(self, table_bytes: float = math.inf) -> None:
        self._max_idle_bytes = min(_MAX_IDLE_BYTES, max(_MAX_IDLE_BYTES / 2, _IDLE_COPIES * table_bytes))
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def use(self, key: Hashable, build: Callable[[], PreparedFold]) -> Iterator[PreparedFold]:
        """Lend the fold under `key`. If several threads need a missing one, one builds it while the others wait."""
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            entry.users += 1
        try:
            with entry.building:
                if entry.fold is None:
                    entry.fold = build()
            yield entry.fold
        finally:
            with self._lock:
                entry.users -= 1
                self._entries.move_to_end(key)
                self._evict()

    def _evict(self) -> None:
        idle = {key: entry.fold.nbytes if entry.fold else 0 for key, entry in self._entries.items() if not entry.users}
        total_bytes = sum(idle.values())
        count = len(idle)
        for key, size in idle.items():
            if total_bytes <= self._max_idle_bytes and count <= _MAX_IDLE_FOLDS:
                break
            del self._entries[key]
            total_bytes -= size
            count -= 1
