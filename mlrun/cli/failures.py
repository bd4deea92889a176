"""Tells the user, and their scripts, why a command did not finish."""

import errno
import json
import traceback
from contextlib import suppress
from typing import TextIO

from mlrun.core.errors import Interrupted, MlrunError, RunError, UsageError
from mlrun.render.text import safe_lines


def report_failure(error: BaseException, out: TextIO, err: TextIO, *, as_json: bool, debug: bool = False) -> int:
    """Print the failure, and return its exit status."""
    failure = _explained(error, debug)
    # Either stream may be the very thing that failed; the exit status still tells.
    with suppress(OSError):
        if debug:
            traceback.print_exception(error, file=err)
        prefix = "" if isinstance(failure, Interrupted) else "Error: "
        print(prefix + safe_lines(str(failure)), file=err, flush=True)
    if as_json:
        from mlrun.core.document import FORMAT

        with suppress(OSError):
            document = {"format": FORMAT, "error": {"code": failure.code, "message": str(failure)}}
            print(json.dumps(document, indent=2), file=out, flush=True)
    return failure.exit_status


def _explained(error: BaseException, debug: bool) -> MlrunError | Interrupted:
    if isinstance(error, MlrunError | Interrupted):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Interrupted()
    if isinstance(error, MemoryError):
        return RunError("The machine ran out of memory.", hint="Try fewer --jobs, rows or columns.")
    if isinstance(error, BrokenPipeError):
        return RunError("The output was closed by its reader before all of it was written.")
    if isinstance(error, OSError) and error.strerror:
        is_bad_path = error.errno in (errno.ENOENT, errno.EACCES, errno.EROFS, errno.EISDIR, errno.ENOTDIR)
        hint = "Free some space, or write somewhere else." if error.errno == errno.ENOSPC else ""
        kind = UsageError if is_bad_path and error.filename else RunError
        return kind(f"{error.strerror}.", where=str(error.filename or ""), hint=hint)
    hint = "" if debug else "Run it again with --debug to see where."
    crash = RunError(f"mlrun failed unexpectedly ({type(error).__name__}: {error}).", hint=hint)
    crash.code = "crash"
    return crash
