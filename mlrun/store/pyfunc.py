"""The loader module of an exported model. MLflow imports it from the copy of mlrun in the model's folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mlrun.predictor.predictor import Predictor
from mlrun.store.stored_run import StoredRun


@dataclass(frozen=True)
class ServedModel:
    predictor: Predictor

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        # Always a frame: the predictor would take a request's text for the path of a file.
        return self.predictor.predict(pd.DataFrame(model_input), interval=(params or {}).get("interval") or None)


def _load_pyfunc(data_path: str) -> ServedModel:
    # Whoever loads the folder already runs the code in it. The allow-list was applied when it was exported.
    return ServedModel(StoredRun(Path(data_path)).predictor(trust=True))
