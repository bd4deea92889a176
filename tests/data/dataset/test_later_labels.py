"""How the labels of a later file are matched with the training file's."""

import pytest

from mlrun.data.dataset.new_rows import read_new_rows


def labelled(labels, start=0):
    return "x,y\n" + "".join(f"{start + number * 0.37:.2f},{label}\n" for number, label in enumerate(labels))


@pytest.mark.parametrize("classes", [["low", "high"], ["<=5K", ">5K"], ["low", "mid", "high"]])
@pytest.mark.parametrize(("in_training", "in_test"), [("", "."), (".", "")])
def test_a_final_dot_makes_no_new_class(load, saved, classes, in_training, in_test):
    training = [label + in_training for label in classes]
    test_path = saved(labelled([label + in_test for label in classes], start=50), "test.csv")
    dataset = load(labelled(training * 10), test_path=test_path)
    assert sorted(dataset.task.classes) == sorted(training)
    new = read_new_rows(test_path, dataset.schema, dataset.task, labelled=True)
    for targets in (dataset.rows.target[dataset.given_test], new.rows.target):
        assert [dataset.task.classes[position] for position in targets] == training


def test_classes_that_differ_by_a_dot_in_training_stay_apart(load, saved):
    labels = ["art", "art.", "law"]
    dataset = load(labelled(labels * 10))
    new = read_new_rows(saved(labelled([*labels, "law+"]), "new.csv"), dataset.schema, dataset.task, labelled=True)
    assert [dataset.task.classes[position] for position in new.rows.target[:3]] == labels
    assert new.new_class.tolist() == ["", "", "", "law+"]
