"""The names in a run folder."""

from pathlib import Path

RUNS = Path("runs")

LOCK = "run.lock"
# Written after the config: a folder is a run, and can be resumed, once it has this file.
MANIFEST = "run.json"
CONFIG = "config.yaml"
JOURNAL = "journal.sqlite"
SEARCH = "search.sqlite"
MODEL = "model.zip"
# Under a time split with `refit: all`: the model that made the test predictions.
TESTED_MODEL = "tested_model.zip"
HELD_OUT = "held_out.npz"
PREDICTIONS = "predictions.csv"
BEST = "best.yaml"
# Written last: a run is finished exactly when it has this file.
RESULT = "result.json"
