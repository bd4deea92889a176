"""A metric that logs its calls, and hangs for as long as the file `stuck` exists.

It hangs at call number HANG_AT, or in whichever process first finds the file `hang-once`.
"""

import itertools
import os
import time
from pathlib import Path

_calls = itertools.count(1)


def log(name):
    with Path(name).open("a") as file:
        print(os.getpid(), file=file)


def _takes_the_hang():
    try:
        Path("hang-once").unlink()
    except FileNotFoundError:
        return False
    return True


def error(actual, predicted):
    if next(_calls) == int(os.environ.get("HANG_AT", 0)) or _takes_the_hang():
        log("stuck")
        while Path("stuck").exists():
            time.sleep(0.02)
    log("calls")
    return float((actual != predicted).mean())
