"""The outliers steps."""

from mlrun.pipeline.declaration import STEPS, Step

STEPS["outliers"].add(Step("none", "Leave the columns as they are."))
