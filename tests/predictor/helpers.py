"""Short ways to name a model and to predict with a run."""

import mlrun


def predicted(result, frame):
    return mlrun.load(result.run, trust=True).predict(frame)


def named(name, **params):
    return {"model": {"name": name, "params": params}}
