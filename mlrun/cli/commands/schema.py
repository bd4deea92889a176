"""The flags and help of `mlrun schema`."""

from mlrun.cli.app import Invocation, command
from mlrun.cli.output import Output


@command("mlrun schema > mlrun.schema.json", strict=False)
def schema(invocation: Invocation) -> Output:
    """Print the config's JSON Schema, for completion in an editor.

    Save it, then start a config with the line `# yaml-language-server: $schema=mlrun.schema.json`.
    """
    from mlrun.api import catalogue

    return Output(catalogue.schema())
