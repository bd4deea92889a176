"""What every command shares: the common flags, printing the result, and the exit status."""

import inspect
import json
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from io import TextIOWrapper
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from mlrun.cli.failures import report_failure
from mlrun.cli.streams import own_streams
from mlrun.render.progress import NotePrinter, progress_on

if TYPE_CHECKING:
    from rich.console import Console

    from mlrun.core.document import Record

_SHARED_FLAGS = {
    "as_json": typer.Option("--json", help="Print one JSON document instead of tables."),
    "strict": typer.Option("--strict", help="Exit with status 1 on any warning or unchecked gate."),
    "quiet": typer.Option("--quiet", "-q", help="Print no progress or notes."),
    "debug": typer.Option("--debug", help="Show tracebacks, and what the libraries print."),
}


@dataclass(frozen=True)
class Session:
    """What a command may use while it works. `out` is the real stdout: `sys.stdout` leads nowhere meanwhile."""

    progress: NotePrinter
    out: TextIOWrapper
    as_json: bool
    # On the clock of `time.time`.
    started: float


@dataclass(frozen=True)
class Outcome:
    """A result and its view. Its `gates` and `findings`, where it has them, decide the exit status."""

    result: "Record | dict[str, Any]"
    # Draws the result on a console, or is the finished text. None: the result is always printed as JSON.
    view: "Callable[[Console, Any], None] | str | None" = None
    # The view goes to stderr, because the command has filled stdout itself.
    aside: bool = False


@dataclass(frozen=True)
class Command:
    callback: Callable[..., int]
    summary: str
    examples: tuple[str, ...]


COMMANDS: dict[str, Command] = {}

Work = Callable[..., Outcome]


def command(*examples: str, strict: bool = True) -> Callable[[Work], Work]:
    """Declare the command of this module: a function of a `Session` and its own flags, with the help as docstring.

    It imports its verb and its view inside its body, so that no other command pays for them.
    `strict=False` leaves out `--strict`, for a command that has no findings.
    """

    def declare(work: Work) -> Work:
        def callback(context: typer.Context, **flags: Any) -> int:
            shared = {name: flags.pop(name, False) for name in _SHARED_FLAGS}
            return _perform(lambda session: work(session, **flags), context.obj, **shared)

        _session, *own = inspect.signature(work).parameters.values()
        context = inspect.signature(callback).parameters["context"]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Annotated[bool, option])
            for name, option in _SHARED_FLAGS.items()
            if strict or name != "strict"
        ]
        parameters = [context, *own, *shared]
        callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        callback.__doc__ = inspect.getdoc(work) or ""
        COMMANDS[work.__module__.rpartition(".")[2]] = Command(callback, callback.__doc__.partition("\n")[0], examples)
        return work

    return declare


def _perform(
    work: Callable[[Session], Outcome], started: float, *, as_json: bool, strict: bool, quiet: bool, debug: bool
) -> int:
    with own_streams(show_chatter=debug) as (out, err):
        try:
            with closing(progress_on(None if quiet else err)) as progress:
                outcome = work(Session(progress, out, as_json, started))
            # A reader that stops early, such as `head`, changes nothing about how the work went.
            with suppress(BrokenPipeError):
                if as_json or not (outcome.aside and quiet):
                    _print(outcome, err if outcome.aside else out, as_json)
            return _status(outcome.result, strict, err)
        except BaseException as error:
            return report_failure(error, out, err, as_json=as_json, debug=debug)


def _print(outcome: Outcome, stream: TextIO, as_json: bool) -> None:
    result, view = outcome.result, outcome.view
    if as_json or view is None:
        text = json.dumps(result if isinstance(result, dict) else result.to_dict(), indent=2) + "\n"
    elif isinstance(view, str):
        text = view
    else:
        from mlrun.render.console import render_text

        text = render_text(view, result, stream)
    stream.write(text)
    stream.flush()


def _status(result: Any, strict: bool, err: TextIO) -> int:
    warnings = sorted({finding.code for finding in getattr(result, "findings", ()) if finding.level == "warning"})
    gates = getattr(result, "gates", ())
    unchecked = [f"the gate on {gate.metric}, which was not checked" for gate in gates if not gate.checked]
    if strict and (warnings or unchecked):
        print(f"Failed under --strict, because of: {', '.join(warnings + unchecked)}.", file=err)
        return 1
    return 1 if any(gate.checked and not gate.passed for gate in gates) else 0
