"""Whether the saved model learns from the test rows too, after they were scored."""

from mlrun.config.settings import Config
from mlrun.core.findings import FindingKind
from mlrun.splits.plan import SplitPlan

REFIT_SKIPPED = FindingKind(
    "refit-skipped",
    "warning",
    "There was no time to fit the model again with the test rows, so the saved model is the one that was tested.",
    "Raise search.time_limit or search.trial_timeout, or fit the run's best.yaml.",
)


def with_refit_chosen(config: Config, splits: SplitPlan) -> Config:
    """Under a time split the test rows are the latest ones, which a model for the future needs most.

    Test rows that the user gave are left alone: they may be predicted or scored again with the saved model.
    """
    is_given = config.data.test_path or config.split.column
    if config.refit is None and config.split.time and len(splits.test) and not is_given:
        return config.model_copy(update={"refit": "all"})
    return config


def describe_refit(config: Config, splits: SplitPlan) -> dict[str, str]:
    """The line on what the saved model learns from, where time makes that matter."""
    if not config.split.time or not len(splits.test):
        return {}
    if config.refit == "all":
        return {"refit": "the saved model learns from the latest rows too, once scored (refit: development undoes it)"}
    return {"refit": "the saved model does not learn from the test rows, which are the latest (refit: all adds them)"}
