from pathlib import Path

import pytest

from mlrun.config.editing import apply_step_values
from mlrun.config.loading import load_config
from mlrun.config.settings import Choice, Preprocessing
from mlrun.config.writing import to_mapping
from mlrun.core.errors import ConfigError


def svm(**keys):
    return {"model": {"name": "svm", **keys}}


@pytest.mark.parametrize(
    ("before", "override", "after"),
    [
        ({"model": "svm"}, "model.params.C=1e-3", svm(params={"C": 0.001})),
        ({"model": ["svm"]}, "model.params.C=1", svm(params={"C": 1})),
        ({"model": "svm"}, "model.0.params.C=null", svm(params={"C": None})),
        ({"model": "knn, svm"}, "model[1].label=b", {"model": ["knn", {"name": "svm", "label": "b"}]}),
        ({"model": ["knn", "svm"]}, "model.svm.label=b", {"model": ["knn", {"name": "svm", "label": "b"}]}),
        (svm(params={"C": 1}), "model=knn,ridge", {"model": ["knn", "ridge"]}),
        (
            svm(),
            "model.space.preprocessing.scale=[none, robust]",
            svm(space={"preprocessing.scale": ["none", "robust"]}),
        ),
        (svm(space={"C": {"low": 1, "high": 2}}), "model.space.C.high=9", svm(space={"C": {"low": 1, "high": 9}})),
        (svm(), "model.space.preprocessing.select.step=[1]", svm(space={"preprocessing.select.step": [1]})),
        (svm(params={"sizes": [1, 2]}), "model.params.sizes.1=5", svm(params={"sizes": [1, 5]})),
        (svm(members=["knn"]), "model.members.0.label=a", svm(members=[{"name": "knn", "label": "a"}])),
        ({"metrics": "roc, pr"}, "metrics.2=f1", {"metrics": ["roc", "pr", "f1"]}),
        (
            {"preprocessing": {"select": "anova"}},
            "preprocessing.select.k=5",
            {"preprocessing": {"select": {"name": "anova", "k": 5}}},
        ),
        (
            {"preprocessing": {"polynomial": 3}},
            "preprocessing.polynomial.interactions=true",
            {"preprocessing": {"polynomial": {"degree": 3, "interactions": True}}},
        ),
        ({}, "preprocessing.columns.a.b.scale=robust", {"preprocessing": {"columns": {"a.b": {"scale": "robust"}}}}),
        ({}, "data.types.Sepal.Length=text", {"data": {"types": {"Sepal.Length": "text"}}}),
        ({}, "data.sentinels.Solar.R=keep", {"data": {"sentinels": {"Solar.R": "keep"}}}),
        ({}, "data.target=a: b #1", {"data": {"target": "a: b #1"}}),
        ({}, "data.missing=''", {"data": {"missing": [""]}}),
        ({}, "data.delimiter=|", {"data": {"delimiter": "|"}}),
        ({}, "gates.my.score.min=0.5", {"gates": {"my.score": {"min": 0.5}}}),
        ({"gates": {"roc": {"min": 1}}}, "gates.roc=null", {}),
        ({"seed": 3}, "seed=", {}),
    ],
)
def test_set_gives_what_writing_it_would(before, override, after):
    expected = load_config(after).config
    assert load_config(before, [override]).config == expected
    assert load_config(to_mapping(load_config(before).config, None), [override]).config == expected


def test_a_path_that_is_set_is_relative_to_the_working_folder(tmp_path):
    (tmp_path / "config.yaml").write_text("data: {path: a.csv}")
    data = load_config(tmp_path / "config.yaml", ["data.test_path=b.csv"]).config.data
    assert (data.path, data.test_path) == (tmp_path / "a.csv", Path.cwd() / "b.csv")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed", "KEY=VALUE"),
        ("model.params.C=1", "Say which"),
        ("model.7.label=a", "list of 2"),
        ("metrics=[roc", "not valid YAML"),
        ("cv.flods=3", "--set cv.flods=3: cv.flods: There is no such key. Did you mean 'folds'?"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(ConfigError) as caught:
        load_config({"model": ["knn", "svm"]}, [override])
    assert message in str(caught.value)


def test_searched_values_go_into_the_steps():
    configured = Preprocessing(select={"name": "anova", "k": 3}, reduce={"name": "pca", "components": 2})
    values = {"select.k": 9, "select": "chi2", "reduce": "pca", "polynomial": 2, "columns.a.b.scale": "robust"}
    steps = apply_step_values(configured, values)
    assert steps.select == Choice(name="chi2", options={"k": 9})
    assert steps.reduce == configured.reduce
    assert steps.polynomial == Choice(name="polynomial", options={"degree": 2})
    assert steps.columns["a.b"].scale == Choice(name="robust")


def test_a_searched_step_that_does_not_exist_is_named():
    with pytest.raises(ConfigError, match="Did you mean 'scale'") as caught:
        apply_step_values(Preprocessing(), {"scael": "robust"})
    assert caught.value.key == "preprocessing.scael"
