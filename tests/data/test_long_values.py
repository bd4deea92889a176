"""A huge cell or column name costs a bounded amount of room, and is still told from every other."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mlrun
from mlrun.core.wording import MAX_NAME_LENGTH, bounded
from mlrun.data.types.levels import level_positions
from mlrun.render.console import render_text
from mlrun.render.explanation import show_explanation

ROWS = 120
# Random, so that no compression hides it.
HUGE = "".join(np.random.default_rng(0).choice(list("ghijklmnopqrstuvwxyz"), 200_000))


def table():
    rng = np.random.default_rng(0)
    notes = [" ".join(rng.choice([f"word{at}" for at in range(100)], 8)) for _ in range(ROWS)]
    labels = rng.choice(["down", "up"], ROWS)
    return pd.DataFrame(
        {"x": rng.normal(size=ROWS), "note": notes, "kind": rng.choice(["aa", "bb"], ROWS), "y": labels}
    )


def fit(frame, **settings):
    config = {"data": {"target": "y", **settings}, "model": "logistic", "cv": {"folds": 2}}
    return mlrun.fit(config, data=frame, jobs=1)


@pytest.mark.parametrize("place", ["word", "level", "label", "name"])
def test_nothing_that_is_stored_or_shown_holds_a_huge_value(place):
    frame = table()
    if place == "name":
        frame = frame.rename(columns={"note": HUGE})
    else:
        frame.loc[:9, {"word": "note", "level": "kind", "label": "y"}[place]] = HUGE
    result = fit(frame)
    assert sum(file.stat().st_size for file in Path(result.run).iterdir()) < len(HUGE) / 2
    assert ("long-label" in {finding.code for finding in result.findings}) == (place == "label")
    explanation = mlrun.explain(result, data=frame, row=0)
    assert len(explanation.model_dump_json()) < 10_000
    assert render_text(show_explanation, explanation, io.StringIO()).count("\n") < 25
    assert len(mlrun.describe(frame).model_dump_json()) < 10_000


def test_levels_that_differ_only_at_their_far_end_are_told_apart_in_a_later_file():
    frame = table()[["y"]].assign(kind=lambda rows: HUGE[:5000] + rows.y)
    model = mlrun.load(fit(frame, leaks="warn"))
    assert (model.predict(frame[::-1]).prediction == frame.y[::-1]).all()


def test_a_level_that_an_earlier_release_stored_whole_is_still_found():
    values = pa.array([HUGE, HUGE.upper(), f"{HUGE}!"])
    assert level_positions(values, ["a", HUGE]).tolist() == [1, 1, 2]


def test_a_huge_new_class_in_the_test_file_is_stored_short():
    table().assign(y=lambda rows: rows.y.mask(rows.index == 3, HUGE), x=0.5).to_csv("test.csv", index=False)
    result = fit(table(), test_path="test.csv")
    assert "unknown-class" in {finding.code for finding in result.findings}
    assert sum(file.stat().st_size for file in Path(result.run).iterdir()) < len(HUGE)


def test_only_what_is_too_long_is_shortened_and_only_once():
    assert bounded(HUGE[:MAX_NAME_LENGTH]) == HUGE[:MAX_NAME_LENGTH]
    assert bounded(bounded(HUGE)) == bounded(HUGE)
    assert len(bounded(HUGE)) == MAX_NAME_LENGTH
