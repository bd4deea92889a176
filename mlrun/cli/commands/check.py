"""`mlrun check`."""

from functools import partial

from mlrun.cli.command import Outcome, Session, command
from mlrun.cli.flags import ConfigArgument, Overrides, config_words


@command("mlrun check churn.yaml", "mlrun check --strict --set split.time=signed_up")
def check(session: Session, config: ConfigArgument = None, overrides: Overrides = None) -> Outcome:
    """Validate a config and its data, and show the plan.

    It shows the splits, each model's steps, the number of fits and the findings. Nothing is trained or written.
    """
    from mlrun.api import check as checking

    outlook = checking.check(config, overrides=overrides or (), progress=session.progress)
    from mlrun.render.run import show_plan

    return Outcome(outlook, partial(show_plan, config_words=config_words(config, overrides)))
