"""What the engine needs of the cache that runs share. `mlrun.store.cache` keeps one in a folder."""

import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

from mlrun.core.digest import UnknownContent, digest

T = TypeVar("T")


class Cache:
    """Values by key, any of which may be gone at any time. This base class keeps none.

    A value is whatever a model file can hold, and is quickest as plain bytes. A key stands for all that the value
    depends on, except the software.
    """

    is_on = False

    def __init__(self) -> None:
        # The keys of the fits that this run took from earlier runs, and of those that it made itself.
        self.reused_fits: set[str] = set()
        self.new_fits: set[str] = set()

    def get(self, key: str) -> Any:
        """Return the value under `key`, or None."""
        return None

    def put(self, key: str, value: Any, seconds: float = math.inf) -> None:
        """Keep a value that took `seconds` to compute, if it is worth its size."""

    def is_worth_keeping(self, n_bytes: int, seconds: float) -> bool:
        """Return whether `put` would keep a value of this size."""
        return False

    def close(self) -> None:
        """Tidy up at the end of a run."""

    def remembered(self, compute: Callable[[], T], *inputs: Any) -> T:
        """Return what `compute` gives, or gave in an earlier run. It must depend on the `inputs` alone."""
        if not self.is_on:
            return compute()
        try:
            key = digest(*inputs)
        except UnknownContent:
            return compute()
        value = self.get(key)
        if value is None:
            started = time.perf_counter()
            value = compute()
            self.put(key, value, time.perf_counter() - started)
        return value


NO_CACHE = Cache()
