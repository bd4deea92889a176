"""`fit`, `predict` and `explain` beside busy processes, against the same command on an idle machine. Whole process."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from harness import DataSet, print_header, print_row, run_mlrun, timed
from joblib import cpu_count

MODELS = ("auto", "lightgbm", "xgboost", "catboost", "hist_gradient_boosting", "random_forest", "knn")
DATA_SETS = ("phoneme", "california_housing")
# Busy processes for each core. With a fair share of the cores, a command takes one more than that times as long.
LOADS = (1, 2, 4)
# It ends by itself once its parent is gone.
_BUSY_LOOP = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", _BUSY_LOOP]))
            stack.callback(process.kill)
        yield


def compare_under_load(data_set: Callable[[str], DataSet], only: list[str]) -> None:
    print_header("command", "model", "data", "idle, s", *(f"slower by, {load} busy a core" for load in LOADS))
    for name in [name for name in DATA_SETS if name in only] or DATA_SETS:
        data = data_set(name)
        for model in [model for model in MODELS if model in only] or MODELS:
            fit = partial(run_mlrun, "fit", data, {"model": model})
            idle, result = fit()
            print_row("fit", model, name, idle, *_slowdowns(fit, idle))
            for verb, arguments in {"predict": ["--data", data.test], "explain": []}.items():
                command = partial(
                    timed, [sys.executable, "-m", "mlrun", verb, result["run"], *arguments], data.test.parent
                )
                idle, _ = command()
                print_row(verb, model, name, idle, *_slowdowns(command, idle))


def _slowdowns(command: Callable[[], tuple[float, object]], idle_seconds: float) -> Iterator[float]:
    for load in LOADS:
        with busy_processes(load * cpu_count()):
            seconds, _ = command()
        yield seconds / idle_seconds
