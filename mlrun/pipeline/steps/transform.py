"""The transform steps."""

from mlrun.pipeline.declaration import STEPS, Step

STEPS["transform"].add(Step("none", "Leave the columns as they are."))
STEPS["target_transform"].add(Step("none", "Leave the target as it is."))
