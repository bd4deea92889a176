"""The select steps."""

from mlrun.pipeline.declaration import STEPS, Step

STEPS["select"].add(Step("none", "Leave the columns as they are."))
