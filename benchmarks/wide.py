"""Times every verb on a table of few rows and many columns, on one core. Exits with 1 when a target is missed.

python benchmarks/wide.py [--columns 20000] [--models logistic,svm] [--verbs explain,report]

Five columns decide the class. "true in top 10" counts those among the ten largest importances, which a model
that learns little from such a table cannot fill. Linux and macOS.
"""

import argparse
import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import print_header, print_row, timed

ROWS = 300
EFFECTS = np.array([3, 2, 2, 1.5, 1.5])
MOST_SECONDS = 60
# CPU seconds for each second on the clock.
MOST_CORES = 1.15
VERBS = {
    "explain": "explain run --jobs 1",
    "report": "report run --jobs 1",
    "curves": "explain run --jobs 1 --method partial-dependence",
    "diagnose": "diagnose run --jobs 1 --no-curves",
    "predict": "predict run --jobs 1 --data wide.csv --output predicted.csv",
    "describe": "describe",
    "check": "check",
}


def write_table(path: Path, columns: int) -> set[str]:
    """Return the names of the columns that decide the class."""
    random = np.random.default_rng(0)
    values = random.normal(size=(columns, ROWS)).round(3)
    true = random.choice(columns, len(EFFECTS), replace=False)
    target = EFFECTS @ values[true] + random.normal(size=ROWS) > 0
    table = pa.table({**{f"x{at}": column for at, column in enumerate(values)}, "y": target.astype(int)})
    pyarrow.csv.write_csv(table, path)
    return {f"x{at}" for at in true}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(model: str, verb: str, line: str, folder: Path, true: set[str]) -> bool:
    """Print one command's figures, and return whether they meet the targets."""
    cpu_before = cpu_seconds()
    seconds, printed = timed([sys.executable, "-m", "mlrun", *line.split(), "--json"], folder)
    cpu = cpu_seconds() - cpu_before
    leading = {each["feature"] for each in json.loads(printed).get("importances", [])[:10]}
    print_row(model, verb, seconds, cpu, f"{len(leading & true)} of {len(true)}" if leading else "")
    return cpu / seconds < MOST_CORES and (verb == "fit" or seconds < MOST_SECONDS)


def main(options: argparse.Namespace) -> bool:
    print_header("model", "verb", "seconds", "CPU seconds", "true in top 10")
    met = []
    for model in options.models.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            true = write_table(folder / "wide.csv", options.columns)
            config = {"data": {"path": "wide.csv", "target": "y"}, "model": model, "compute": {"jobs": 1}}
            (folder / "config.yaml").write_text(json.dumps(config))
            lines = {"fit": "fit --out run", **{verb: VERBS[verb] for verb in options.verbs.split(",")}}
            met += [measure(model, verb, line, folder, true) for verb, line in lines.items()]
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=20_000)
    parser.add_argument("--models", default="logistic,lightgbm,random_forest,knn,svm,auto")
    parser.add_argument("--verbs", default=",".join(VERBS))
    sys.exit(not main(parser.parse_args()))
