"""Finds out whether a library can train on a GPU here. It runs as a script, since a failed attempt is noisy."""

import json
import subprocess
import sys
from functools import cache

import numpy as np


@cache
def gpu_problem(library: str) -> str | None:
    """Why the library cannot train on a GPU here, or None where it can."""
    attempt = subprocess.run([sys.executable, "-P", __file__, library], capture_output=True, text=True, check=False)
    if attempt.returncode == 0:
        return None
    messages = attempt.stderr.strip().splitlines()
    return messages[-1] if messages else "the attempt crashed."


def _try_lightgbm() -> None:
    import lightgbm

    try:
        data = lightgbm.Dataset(np.arange(50.0)[:, None], np.arange(50.0))
        lightgbm.train({"device_type": "cuda", "verbosity": -1}, data, 1)
    except lightgbm.basic.LightGBMError as error:
        sys.exit(str(error).splitlines()[0])


def _try_xgboost() -> None:
    import xgboost

    if not xgboost.build_info()["USE_CUDA"]:
        sys.exit("this build has no CUDA support (replace the package xgboost-cpu with xgboost).")
    # Without a GPU it moves to the CPU with only a warning, so ask where a fit really ran.
    booster = xgboost.train({"device": "cuda"}, xgboost.DMatrix(np.eye(2), np.arange(2)), 1)
    if not json.loads(booster.save_config())["learner"]["generic_param"]["device"].startswith("cuda"):
        sys.exit("no CUDA device was found.")


def _try_catboost() -> None:
    from catboost.utils import get_gpu_device_count

    if not get_gpu_device_count():
        sys.exit("no CUDA device was found.")


if __name__ == "__main__":
    attempts = {"lightgbm": _try_lightgbm, "xgboost": _try_xgboost, "catboost": _try_catboost}
    attempts[sys.argv[1]]()
