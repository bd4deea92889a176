"""`mlrun fit`."""

from functools import partial

from mlrun.cli.command import Outcome, Session, command
from mlrun.cli.flags import ConfigArgument, Jobs, Out, Overrides, config_words


@command("mlrun fit churn.yaml", "mlrun fit churn.yaml --set model=logistic --set model.params.C=0.1")
def fit(
    session: Session, config: ConfigArgument = None, overrides: Overrides = None, out: Out = None, jobs: Jobs = None
) -> Outcome:
    """Cross-validate the models, and test and save the best.

    Each model runs as configured. The best is refitted on all development rows and scored once on the test set.
    """
    from mlrun.api import fit as fitting

    result = fitting.fit(
        config, overrides=overrides or (), out=out, jobs=jobs, progress=session.progress, started=session.started
    )
    from mlrun.render.run import show_run

    return Outcome(result, partial(show_run, config_words=config_words(config, overrides)))
