"""The reduce steps."""

from mlrun.pipeline.declaration import STEPS, Step

STEPS["reduce"].add(Step("none", "Leave the columns as they are."))
