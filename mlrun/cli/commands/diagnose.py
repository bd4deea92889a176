"""`mlrun diagnose`."""

from typing import Annotated

from typer import Option

from mlrun.cli.command import Outcome, Session, command
from mlrun.cli.flags import Jobs, MovedData, RunArgument, Trust, comma_separated

_ERRORS = "Standard errors: classical, hc3, clustered or hac. By default those under which p-values hold."
_ALL_ROWS = "Fit the table on every training row, also those that were filled in or selected its terms."


@command("mlrun diagnose", "mlrun diagnose prices --errors hc3", "mlrun diagnose --parameter max_depth --values 2,4,8")
def diagnose(
    session: Session,
    run: RunArgument = None,
    errors: Annotated[str | None, Option("--errors", metavar="KIND", help=_ERRORS)] = None,
    all_rows: Annotated[bool, Option("--all-rows", help=_ALL_ROWS)] = False,
    parameter: Annotated[
        str | None, Option("--parameter", metavar="NAME", help="Compare training and validation scores along this.")
    ] = None,
    values: Annotated[
        list[str] | None,
        Option("--values", metavar="LIST", help="Its values, with commas between. By default the search's."),
    ] = None,
    no_curves: Annotated[bool, Option("--no-curves", help="Skip the curves, which fit the model again.")] = False,
    data: MovedData = None,
    jobs: Jobs = None,
    trust: Trust = False,
) -> Outcome:
    """Check a model's errors, and test a linear one's coefficients.

    Any model gets residual checks and a learning curve.
    """
    from mlrun.api import diagnose as diagnosing
    from mlrun.config import yaml_text
    from mlrun.render.diagnosis import show_diagnosis

    diagnosis = diagnosing.diagnose(
        run,
        errors=errors,
        all_rows=all_rows,
        parameter=parameter,
        values=[yaml_text.scalar(each) for each in comma_separated(values)],
        curves=not no_curves,
        data=data,
        jobs=jobs,
        trust=trust,
        progress=session.progress,
    )
    return Outcome(diagnosis, show_diagnosis)
