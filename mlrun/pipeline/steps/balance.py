"""The balance steps."""

from mlrun.pipeline.declaration import STEPS, Step

STEPS["balance"].add(Step("none", "Leave the columns as they are."))
