"""The flags and help of `mlrun list`."""

from typing import Annotated

from typer import Argument

from mlrun.cli.app import Invocation, command
from mlrun.cli.output import Output

_KINDS = ("models", "metrics", "steps", "findings")


@command("mlrun list models", "mlrun list scale", strict=False)
def list_catalogue(
    invocation: Invocation,
    kind: Annotated[
        str,
        Argument(
            metavar="|".join(_KINDS),
            help="What to list, or one kind of step such as impute.",
            autocompletion=lambda: list(_KINDS),
        ),
    ],
) -> Output:
    """List the models, metrics, steps or findings on offer."""
    from mlrun.api.catalogue import catalogue
    from mlrun.render.listings import show_catalogue

    return Output(catalogue(kind), show_catalogue)
