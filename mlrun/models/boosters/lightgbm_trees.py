"""A fitted LightGBM model: how it is stored, and how it predicts."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from mlrun.core.rows import Array, Rows, dense
from mlrun.core.stored import stored
from mlrun.core.threads import limit_threads
from mlrun.models.boosters.leaf_masks import LeafMasks, read_leaf_masks
from mlrun.models.boosters.trees import Trees


@stored("lightgbm")
class LightGBMTrees(Trees):
    """A fitted LightGBM model, stored in the library's text format."""

    def _dump(self) -> bytes:
        with self._native_on(threads=1) as native:
            return native.model_to_string(num_iteration=self.rounds).encode()

    @contextmanager
    def _native_on(self, threads: int) -> Iterator[Any]:
        # Loading the model may be what imports LightGBM, and that must come before the limit.
        native = self.native
        with limit_threads(threads):
            yield native

    def _load(self) -> Any:
        import lightgbm

        with limit_threads(1):
            return lightgbm.Booster(model_str=self.model.decode())

    @cached_property
    def _masks(self) -> LeafMasks | None:
        return read_leaf_masks(self.model.decode())

    def _add_rounds(self, inputs: Any, margins: Array | None, start: int, stop: int, threads: int) -> Array:
        with self._native_on(threads) as native:
            added = native.predict(inputs, start, stop - start, raw_score=True, verbosity=-1)
        return added if margins is None else margins + added

    def importances(self) -> Array:
        return self.native.feature_importance("gain", iteration=self.rounds)

    def output_at(self, scores: Array) -> Array | None:
        return None if self.native.params.get("linear_tree") else super().output_at(scores)

    def shap_values(self, rows: Rows, threads: int = 1) -> Array | None:
        if self.native.params.get("linear_tree"):
            return None
        values = dense(rows.values)
        with self.lock, self._native_on(threads) as native:
            shares = native.predict(values, 0, self.rounds, pred_contrib=True, verbosity=-1)
        return self.scale * shares.reshape(len(rows), -1, len(rows.features) + 1)
