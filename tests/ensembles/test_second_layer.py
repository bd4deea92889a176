"""`auto`'s second layer, on tables whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlrun
from mlrun.config.settings import Choice
from mlrun.core.errors import ConfigError
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.ensembles.weights import learn_weighting
from mlrun.metrics.measures import resolve_measures
from tests.samples import check_round_trip, fit, noise, stored_predictions, tune

KINDS = ["regression", "binary", "multiclass"]


def interacting(kind, rows=3000):
    """The linear member and the stump both miss the bend in x1."""
    frame = noise(rows, 4)
    signal = frame.x0 + 2 * frame.x1.abs() + frame.pop("x3") / 2
    classes = {"binary": signal > 1.5, "multiclass": np.digitize(signal, [1, 2])}
    return frame.assign(y=classes.get(kind, signal) * 1)


def auto(kind, layer="auto"):
    members = ["ridge" if kind == "regression" else "logistic", {"name": "decision_tree", "params": {"max_depth": 2}}]
    return {"name": "auto", "members": members, "options": {"second_layer": layer}}


def has_layer(result):
    return "ensemble" in result.assumed


@pytest.mark.parametrize("kind", KINDS)
def test_it_lowers_the_test_error_and_leaves_the_cv_score_and_best_yaml_repeats_it(kind):
    frame = interacting(kind)
    metric = "rmse" if kind == "regression" else "log_loss"
    plain, layered = (fit(frame, model=auto(kind, layer), metrics=[metric]) for layer in ("none", "auto"))
    assert has_layer(layered) and not has_layer(plain)
    assert layered.test[metric].value < 0.9 * plain.test[metric].value
    assert layered.best.cv == plain.best.cv
    check_round_trip(layered, frame)
    assert mlrun.fit(Path(layered.run, "best.yaml"), jobs=2).test == layered.test


def test_a_member_that_shares_anothers_error_gets_a_negative_weight():
    truth, shared, own = np.random.default_rng(0).normal(size=(3, 20_000))
    outputs = [truth + shared, truth + 3 * shared]
    task = Task("regression")
    predictions = Predictions(task, truth + own / 10, outputs[0])
    [rmse] = resolve_measures([Choice(name="rmse")], task)
    weighting = learn_weighting(outputs, predictions, np.arange(len(truth)), rmse, np.empty(0), signed=True)
    assert_allclose(weighting.weights, [1.5, -0.5], atol=0.01)


def test_the_units_of_the_target_and_the_weights_change_nothing():
    frame = interacting("regression").assign(w=np.tile([1.0, 2.0], 1500))
    first, second = (
        fit(frame.assign(y=frame.y * unit, w=frame.w / unit), model=auto("regression"), data={"weight": "w"})
        for unit in (1, 2**20)
    )
    assert has_layer(first)
    assert second.test["rmse"].value == pytest.approx(first.test["rmse"].value * 2**20, rel=1e-3)


def test_rows_of_little_weight_do_not_move_the_correction():
    frame = interacting("regression", 5000)
    is_light = np.arange(len(frame)) % 2 == 0
    frame = frame.assign(y=frame.y + 5 * is_light, w=np.where(is_light, 1e-6, 1))
    result = fit(frame, model=auto("regression"), data={"weight": "w"})
    errors = mlrun.load(result.run).predict(frame).prediction - frame.y
    assert has_layer(result)
    assert abs(errors[~is_light].mean()) < 0.1


def test_intervals_still_cover():
    frame = interacting("regression", 4000)
    result = fit(frame, model=auto("regression"))
    tested = frame.iloc[stored_predictions(result, "test").row]
    bounds = mlrun.load(result.run).predict(tested, interval=0.9)
    assert tested.y.between(bounds.low.to_numpy(), bounds.high.to_numpy()).mean() > 0.88


def test_on_noise_there_is_no_layer_and_the_score_stays_at_chance():
    frame = noise(3000, 4)
    result = fit(pd.concat([frame.drop(columns="y").round(), frame.y], axis=1), model=auto("binary"))
    assert not has_layer(result)
    assert result.best.cv["roc"].mean < 0.53


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("regression", {"split": {"time": "order"}}),
        ("regression", {"split": {"group": "batch"}}),
        ("regression", {"split": {"test_size": 0.6}}),
        ("regression", {"cv": {"strategy": "holdout"}}),
        ("regression", {"metrics": ["mae"]}),
        ("binary", {"threshold": "f1"}),
        ("binary", {"calibrate": "isotonic"}),
        ("binary", {"preprocessing": {"balance": "weights"}}),
    ],
    ids=str,
)
def test_where_it_is_not_sound_the_plain_blend_is_kept(kind, settings):
    frame = interacting(kind).assign(order=np.arange(3000), batch=np.arange(3000) % 100)
    result = fit(frame, model=auto(kind), **settings)
    assert not has_layer(result)
    assert min(member.weight for member in result.best.members) > 0


def test_tune_adds_it_only_to_members_of_its_own_choice():
    frame = interacting("regression", 100)
    listed = tune(frame, model={"name": "auto", "members": ["ridge", "knn"]})
    assert listed.best.options["second_layer"] == "none"
    assert tune(frame, trials=3, model="auto").best.options["second_layer"] == "auto"


@pytest.mark.parametrize("options", [{"second_layer": "always"}, {"refit_trees": "some"}], ids=str)
def test_a_wrong_option_is_refused(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        fit(noise(), model={"name": "auto", "options": options})
