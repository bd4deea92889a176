"""The task, the classes and the positive class that are inferred from the target."""

import numpy as np
import pytest

from tests.data.dataset.tables import ROWS, messages, table


@pytest.mark.parametrize(
    ("labels", "keys", "classes"),
    [
        (range(30), {}, ()),
        ([0.5, 1.5, 2.5], {}, ()),
        ([1, 2, 3], {"task": "regression"}, ()),
        (range(1, 7), {}, tuple("123456")),
        (range(12), {"task": "classification"}, tuple(map(str, range(12)))),
        (["1.0", "0.0", "0.0", "1"], {}, ("0.0", "1.0")),
        (["007", "NA", "-1"], {}, ("-1", "007", "NA")),
        (["stage 10", "stage 2", "stage 1"], {}, ("stage 1", "stage 2", "stage 10")),
        (["Yes", "Yes", "yes", "No"], {}, ("No", "Yes")),
        (["yes", "yes", "no", "NA"], {}, ("no", "yes")),
        (["TRUE", "TRUE", "FALSE"], {}, ("FALSE", "TRUE")),
        ([-1, 1, 1], {}, ("-1", "1")),
        (["good", "good", "bad"], {}, ("good", "bad")),
        (["good", "good", "bad"], {"positive": "Good"}, ("bad", "good")),
        ([0, 1], {"positive": "0"}, ("1", "0")),
        (["lo", "hi", "mid"], {"types": {"y": ["lo", "mid", "hi"]}}, ("lo", "mid", "hi")),
    ],
)
def test_task_and_classes(load, labels, keys, classes):
    dataset = load(table(y=list(labels)), **keys)
    assert (dataset.task.name, dataset.task.classes) == ("classification" if classes else "regression", classes)
    assert dataset.task.name in dataset.assumed["task"]
    if len(classes) == 2:
        assert f"'{classes[1]}'" in dataset.assumed["task"]


@pytest.mark.parametrize("pattern", [[0, 0, 1], [0, 1]])
def test_binary_codes_do_not_depend_on_the_labels(load, pattern):
    for names in (["NonCardiac", "Cardiac"], ["a", "b"], ["0", "1"]):
        assert list(load(table(y=np.array(names)[pattern])).rows.y) == list(np.resize(pattern, 60))


@pytest.mark.parametrize("labels", [[1.5, np.nan, np.inf, 2.5], [0, np.nan, -np.inf, 1], ["a", None, "?", "b"]])
def test_rows_without_a_target_are_left_out_and_counted(load, labels):
    dataset = load(table(y=labels))
    assert (len(dataset.rows), list(dataset.row_numbers[:3])) == (30, [0, 3, 4])
    assert len(set(dataset.rows.y)) == 2
    assert "30 rows" in messages(dataset, "missing-target")


@pytest.mark.parametrize(
    ("name", "draw", "task"),
    [
        ("class", lambda random: random.integers(1, 13, ROWS), "classification"),
        ("FaultType", lambda random: random.integers(1, 31, ROWS) * 10, "classification"),
        ("class", lambda random: random.poisson(2, ROWS).clip(max=9), "classification"),
        ("y", lambda random: random.integers(10, size=ROWS), "classification"),
        ("y", lambda random: random.choice(6, ROWS, p=[0.4, 0.05, 0.3, 0.02, 0.2, 0.03]), "classification"),
        ("quality", lambda random: random.binomial(6, 0.5, ROWS) + 3, "classification"),
        ("status", lambda random: random.integers(3, size=ROWS), "classification"),
        ("visits", lambda random: random.integers(2, size=ROWS), "classification"),
        ("y", lambda random: random.poisson(3, ROWS).clip(max=9), "regression"),
        ("y", lambda random: random.geometric(0.25, ROWS).clip(max=10) - 1, "regression"),
        ("visits", lambda random: random.integers(10, size=ROWS), "regression"),
        ("n_claims", lambda random: random.integers(1, 5, ROWS), "regression"),
        ("class_size", lambda random: random.integers(12, 30, ROWS), "regression"),
        ("label", lambda random: random.integers(10_000, size=ROWS), "regression"),
    ],
)
def test_whole_numbers_as_classes_or_counts(load, values, random, name, draw, task):
    frame = values.drop(columns="y").assign(**{name: draw(random)})
    assert load(frame, target=name).task.name == task
    if name != "label":
        other = "regression" if task == "classification" else "classification"
        assert load(frame, target=name, task=other).task.name == other
