"""Builds the typer application from the modules in `commands/`, and runs it."""

import importlib
import pkgutil
import sys
import time
from collections.abc import Sequence
from typing import Annotated

import typer

from mlrun.cli import commands
from mlrun.cli.command import COMMANDS
from mlrun.cli.failures import report_failure
from mlrun.core.errors import UsageError

# In the help, commands stand in the order in which an experiment needs them. Any other comes last.
_ORDER = "init describe check fit tune evaluate predict compare explain diagnose report export runs list schema"
_FIRST_STEPS = ("mlrun init churn.csv --target Churn", "mlrun fit", "mlrun tune", "mlrun evaluate --metrics roc,pr")


def run(arguments: Sequence[str], started: float | None = None) -> int:
    """Carry out one command line, and return its exit status."""
    arguments = list(arguments) or ["--help"]
    try:
        app = build(arguments[0])
        status = app(arguments, prog_name="mlrun", standalone_mode=False, obj=started or time.time())
    except typer.TyperException as error:
        named = f"mlrun {arguments[0]}" if arguments[0] in COMMANDS else "mlrun"
        message = error.format_message()
        failure = UsageError(message if message.endswith((".", "?")) else f"{message}.", hint=f"See `{named} --help`.")
        return report_failure(failure, sys.stdout, sys.stderr, as_json="--json" in arguments)
    except OSError as error:
        return report_failure(error, sys.stdout, sys.stderr, as_json=False)
    return status or 0


def build(wanted: str) -> typer.Typer:
    """Only the wanted command is loaded; all are when there is none of that name."""
    # Plain help: the rich kind would take a third of the start-up.
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(epilog=_examples("First steps", _FIRST_STEPS))(_mlrun)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    order = [*_ORDER.split(), *names]
    for name in [wanted] if wanted in names else sorted(names, key=order.index):
        importlib.import_module(f"{commands.__name__}.{name}")
        command = COMMANDS[name]
        app.command(name, short_help=command.summary, epilog=_examples("Examples", command.examples))(command.callback)
    return app


def _examples(title: str, lines: Sequence[str]) -> str:
    # A paragraph that begins with a backspace is not rewrapped.
    return "\n  ".join([f"\b\n{title}:", *lines])


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"mlrun {version('mlrun-experiments')}")
        raise typer.Exit


def _mlrun(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fit, tune and evaluate classical machine learning models on tables."""
