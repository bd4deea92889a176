"""What `auto` promises, from a table to its predictions."""

import numpy as np
import pandas as pd
import pytest

import mlrun
from tests.samples import config_for, fit, noise, quick, stored_predictions, table, tune


def linear_table():
    frame = noise(200, 3)
    return frame.assign(y=2 * frame.x0 - frame.x1)


@pytest.mark.parametrize("target", ["sin(x0 + x1) + x2", "(x0 + 5) / (x1 + 5)"])
def test_it_beats_a_plain_booster_on_a_smooth_target(target):
    frame = noise(400, 4)
    frame["y"] = frame.eval(target)
    assert fit(frame).headline["rmse"] < 0.6 * fit(frame, model="lightgbm").headline["rmse"]


@pytest.mark.parametrize("members", [[], ["ridge"]], ids=["portfolio", "alone"])
def test_a_wild_feature_cannot_blow_a_prediction_up(members):
    frame = linear_table()
    model = mlrun.load(fit(frame, model={"name": "auto", "members": members}).run, trust=True)
    predicted = model.predict(frame.head(2).assign(x0=[1e12, -1e12])).prediction
    assert predicted.abs().max() < 4 * frame.y.abs().max()


def test_a_wild_feature_cannot_blow_up_the_score_of_the_earliest_fold():
    frame = linear_table().assign(day=np.arange(200))
    settings = {"model": {"name": "auto", "members": ["ridge", "knn"]}, "split": {"time": "day"}}
    earliest = stored_predictions(fit(frame, **settings), "development").row.min()
    frame.loc[earliest, "x0"] = 1e12
    assert fit(frame, **settings).best.cv["rmse"].folds[0] < 2 * frame.y.std()


def test_the_bounds_leave_room_for_a_trend_beyond_a_short_holdout():
    days = np.arange(200.0)
    frame = pd.DataFrame({"day": days, "age": days + 30, "y": 2 * days + np.sin(days)})
    model = {"name": "auto", "members": ["linear", "ridge"]}
    result = fit(frame, model=model, split={"time": "day"}, cv={"strategy": "holdout"})
    later = mlrun.load(result.run, trust=True).predict(pd.DataFrame({"day": [260.0], "age": [290.0]}))
    assert later.prediction.item() == pytest.approx(520, rel=0.02)


def test_rows_without_weight_fail_no_member():
    frame = table("regression")
    result = fit(frame.assign(w=(frame.index % 6 == 0).astype(int)), data={"weight": "w"})
    assert {candidate.status for candidate in result.candidates} == {"complete"}


def test_a_users_own_estimator_can_be_a_member_under_a_time_limit():
    model = {"name": "auto", "members": [quick("lightgbm"), "sklearn.linear_model.Ridge"]}
    result = tune(table("regression"), model=model, search={"time_limit": 600})
    assert [candidate.status for candidate in result.candidates] == ["complete"] * 3


def test_tune_and_check_say_that_listed_members_are_not_searched():
    settings = {"model": {"name": "auto", "members": ["ridge", "knn"]}, "search": {"trials": 5}}
    result = tune(table("regression"), **settings)
    assert not any(candidate.searched for candidate in result.candidates)
    assert result.assumed["search"].startswith("none; auto takes its listed members")
    assert mlrun.check(config_for(table("regression"), **settings)).assumed["search"] == result.assumed["search"]
    assert "search" not in fit(table("regression"), **settings).assumed


def test_the_strategy_is_named_for_a_model_beside_listed_members():
    model = [{"name": "auto", "members": ["ridge", "knn"]}, "ridge"]
    result = tune(table("regression"), model=model, search={"trials": 6, "strategy": "random"})
    assert result.assumed["search"].startswith("random; auto takes its listed members")


def test_a_step_that_the_user_set_holds_for_every_member():
    def with_ratios(**steps):
        result = fit(table(rows=80), preprocessing=steps)
        assert {each.status for each in result.candidates} == {"complete"}
        return [each.label for each in result.candidates if "ratios" in str(each.preprocessing)]

    assert with_ratios() == ["lightgbm_random"]
    assert with_ratios(polynomial="none") == []
