"""`mlrun schema`."""

from mlrun.cli.command import Outcome, Session, command


@command("mlrun schema > mlrun.schema.json", strict=False)
def schema(session: Session) -> Outcome:
    """Print the config's JSON Schema, for completion in an editor.

    Save it, then start a config with the line `# yaml-language-server: $schema=mlrun.schema.json`.
    """
    from mlrun.api import catalogue as listing

    return Outcome(listing.schema())
