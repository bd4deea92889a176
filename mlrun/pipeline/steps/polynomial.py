"""The polynomial steps."""

from mlrun.pipeline.declaration import STEPS, Step

STEPS["polynomial"].add(Step("none", "Leave the columns as they are."))
