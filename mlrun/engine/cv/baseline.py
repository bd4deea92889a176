"""The prediction that ignores the features, against which every result is judged."""

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.models.declaration import MODELS, FitContext, Setting
from mlrun.models.fitting import fit_model


def baseline_output(training: Rows, count: int, context: FitContext) -> Array:
    """The baseline model's output for `count` new rows."""
    fitted = fit_model(MODELS.get("baseline"), training.without_features(), Setting(), context)
    return fitted.predict(Rows(np.empty((count, 0)), ()))
