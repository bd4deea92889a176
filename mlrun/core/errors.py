"""Errors that users see. Each says what failed, where in their input, and what to do."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class MlrunError(Exception):
    """A failure with a stable `code` for scripts and an exit status for shells."""

    code = "error"
    exit_status = 3

    def __init__(self, problem: str, *, hint: str = "", where: str = "", key: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.hint = hint
        self.where = where
        # The dotted config key at fault. The config layer turns it into a file and line.
        self.key = key

    def __str__(self) -> str:
        located = ": ".join(part for part in (self.where, self.key, self.problem) if part)
        return f"{located} {self.hint}".strip()


class UsageError(MlrunError):
    """The command cannot be carried out as it was given."""

    code = "usage"
    exit_status = 2


class ConfigError(UsageError):
    code = "config"


class DataError(UsageError):
    code = "data"


class ReadingError(DataError):
    """A file cannot be read as it is, and the hint names a setting under `data` that would read it."""


class StoredRunError(UsageError):
    """A run folder is missing, unfinished, damaged, untrusted or of a newer format."""

    code = "stored-run"


class RunError(MlrunError):
    """The input was acceptable, but the work itself failed."""

    code = "run-failed"


class NoResultError(RunError):
    """Every candidate failed or ran out of time."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM. The message says what was found so far and how to go on."""

    code = "interrupted"

    def __init__(self, message: str = "Interrupted.", exit_status: int = 130) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A hint that offers the nearest known name. Empty when none is near."""
    names = {option.casefold(): option for option in known}
    nearest = get_close_matches(name.casefold(), names, n=1, cutoff=0.6)
    return f"Did you mean '{names[nearest[0]]}'?" if nearest else ""


def suggest(name: str, known: Iterable[str], *, most_listed: int = 15) -> str:
    """A hint that offers the nearest known name, or lists them when none is near."""
    names = list(dict.fromkeys(known))
    if not names:
        return "It takes none."
    choices = ", ".join(names[:most_listed]) + (", ..." if len(names) > most_listed else ".")
    return did_you_mean(name, names) or f"Choose from: {choices}"


@contextmanager
def under_key(prefix: str) -> Iterator[None]:
    """Prefix the key of a config error, for code that does not know where in the config its input stood."""
    try:
        yield
    except ConfigError as error:
        error.key = ".".join(part for part in (prefix, error.key) if part)
        raise
