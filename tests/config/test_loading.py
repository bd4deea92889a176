from pathlib import Path

import numpy as np
import pytest

from mlrun.config.loading import MAX_BYTES, load_config
from mlrun.config.section import Duration
from mlrun.config.settings import Choice, Range
from mlrun.config.threshold_settings import Percentage, ThresholdTarget
from mlrun.core.errors import ConfigError

PLAIN = "data:\n  path: data/año.csv\n  target: Größe\nmodel:\n  - name: ridge\n    params:\n      alpha: 2\n"


def write(text, name="config.yaml"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def load(text):
    return load_config(write(text)).config


def refusal(text):
    with pytest.raises(ConfigError) as caught:
        load(text)
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("  ", "\t"),
        PLAIN.replace("  target", "\ttarget"),
        PLAIN.replace(": ", ":\t"),
        PLAIN.replace("  ", "    ").replace("- ", "-   ").replace("    target", "\ttarget"),
        PLAIN.replace("data/año.csv", "data\\año.csv"),
        PLAIN.replace("data/año.csv", "'data\\año.csv'"),
        PLAIN.replace("data/año.csv", '".\\\\data\\\\a\\xF1o.csv"'),
        f"---\n{PLAIN}---\n",
    ],
)
def test_files_as_people_save_them(saved):
    config = load(saved)
    assert (config.data.path, config.data.target) == (Path.cwd() / "data" / "año.csv", "Größe")
    assert config.model[0].params == {"alpha": 2}


@pytest.mark.parametrize("word", ["€", "−5", "™", "AÇÃO É"])
def test_utf8_is_never_taken_for_another_encoding(word):
    assert load("data:\n  missing:\n" + f"  - {word}\n" * 50).data.missing == [word] * 50


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        ("data: {target: 2015}", "data.target", "2015"),
        ("data: {target: no}", "data.target", "no"),
        ("data: {target: 1.10}", "data.target", "1.10"),
        ("data: {positive: yes}", "data.positive", "yes"),
        ("data: {positive: true}", "data.positive", "true"),
        ("data: {positive: 007}", "data.positive", "007"),
        ("data: {missing: [-200, NA]}", "data.missing", ["-200", "NA"]),
        ("data: {drop: 'distance, km'}", "data.drop", ["distance, km"]),
        ("data: {types: {010: Numeric, b: [1, 02]}}", "data.types", {"010": "numeric", "b": ["1", "02"]}),
        ("data: {header: no}", "data.header", False),
        ("data: {delimiter: tab}", "data.delimiter", "\t"),
        ("split: {strategy: Stratified}", "split.strategy", "stratified"),
        ("split: {test_size: 35%}", "split.test_size", 0.35),
        ("split: {test_size: null}", "split.test_size", 0.2),
        ("split: {gap: 7d}", "split.gap", Duration(seconds=604_800)),
        ("split: {gap: '12'}", "split.gap", 12),
        ("cv:", "cv.folds", 5),
        ("search: {racing: off}", "search.racing", False),
        ("search: {trials: 1e3}", "search.trials", 1000),
        ("search: {time_limit: 1h 30min}", "search.time_limit", 5400.0),
        ("search: {strategy: Coarse-to-fine}", "search.strategy", "coarse_to_fine"),
        ("metrics: ROC, pr", "metrics", [Choice(name="roc"), Choice(name="pr")]),
        ("metrics: {name: pinball, quantile: .9}", "metrics", [Choice(name="pinball", options={"quantile": 0.9})]),
        ("preprocessing: {scale: off}", "preprocessing.scale", Choice(name="none")),
        ("preprocessing: {polynomial: 2}", "preprocessing.polynomial.options", {"degree": 2}),
        ("threshold: 5.5%", "threshold", Percentage(0.055)),
        ("threshold: F1", "threshold", "f1"),
        ("threshold: recall_macro", "threshold", "recall_macro"),
        ("threshold: {top: 5%}", "threshold", ThresholdTarget(top=0.05)),
        ("threshold: Top 5%", "threshold", ThresholdTarget(top=0.05)),
        ("threshold: top=.05", "threshold", ThresholdTarget(top=0.05)),
        ("threshold: recall>=80%", "threshold", ThresholdTarget(recall=0.8)),
        ("threshold: '{\"recall\": 0.8}'", "threshold", ThresholdTarget(recall=0.8)),
        ("threshold: {precision: 90%}", "threshold", ThresholdTarget(precision=0.9)),
        ("compute: {jobs: -1}", "compute.jobs", "auto"),
        ("seed: 010", "seed", 10),
        ("data: {target: !!str null}", "data.target", "null"),
        ("data: {target: a\xa0b}", "data.target", "a\xa0b"),
    ],
)
def test_values_as_people_type_them(text, key, expected):
    value = load(text)
    for name in key.split("."):
        value = getattr(value, name)
    assert value == expected
    assert type(value) is type(expected)


def test_parameters_and_spaces_reach_the_library_as_plain_values():
    (entry,) = load("""
model:
  name: my.Own
  params: {n_estimators: 1e3, tol: 1e-3, max_features: 1.0, max_depth: None, criterion: no}
  space:
    C: [1e-2, 1e1]
    kernel: rbf
    depth: {low: 1, high: 8}
    preprocessing: {scale: [none, robust]}
""").model
    assert entry.name == "my.Own"
    assert repr(list(entry.params.values())) == "[1000, 0.001, 1.0, None, 'no']"
    assert {type(value) for value in entry.params.values()} == {int, float, str, type(None)}
    assert entry.space == {
        "C": [0.01, 10],
        "kernel": ["rbf"],
        "depth": Range(low=1, high=8),
        "preprocessing.scale": ["none", "robust"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ncv:\n  fold: 3", "config.yaml, line 3: cv.fold: There is no such key. Did you mean 'folds'?"),
        ("seed: 1\nseed: 2", "config.yaml, line 2: The key 'seed' is written twice (first at config.yaml, line 1)."),
        ("target: y", "Did you mean 'data.target'?"),
        ("model:\n  name: svm\n  C: 1", "line 3: model.C: "),
        ("model:\n- svm\n- params: {}", "line 3: model.1.name: It is required."),
        (
            "split:\n  strategy: stratifed",
            "line 2: split.strategy: It cannot be 'stratifed'. Did you mean 'stratified'?",
        ),
        ("cv: {folds: 1}", "cv.folds: It should be greater than or equal to 2, not 1."),
        ("cv: {folds: 2.5}", "whole number"),
        ("cv: {folds: true}", "number, not true"),
        ("split: {test_size: 1.5}", "share below 1"),
        ("split: {gap: 1M}", "not a duration"),
        ("data: {missing: [NULL]}", "data.missing.0: YAML reads this as no value. Put quotes"),
        ("threshold: 55", "probability"),
        ("threshold: {top: 5}", "at most 1"),
        ("threshold: {top: 5%, recall: 80%}", "top and recall"),
        ("threshold: {}", "no target"),
        ("gates: {roc: {min: .nan}}", "finite"),
        ("gates: {roc: {}}", "no bound"),
        ("model: {name: svm, space: {C: {low: 0, high: 1, log: true}}}", "model.space.C.low: "),
        ("name: ../elsewhere", "slashes"),
        ("data: {path: 'https://example.org/a.csv'}", "local file"),
        ("data: [1,\nseed: 2", "not valid YAML"),
        ("seed: !!python/name:os.getcwd", "tag"),
        ("seed: 1\n---\nseed: 2", "second document"),
        ("? [a]\n: 1", "line 1: A key should be a name"),
        ("cv: {<<: 1}", "line 1: Only mappings can be merged"),
        ("seed: 1\ncv: *absent", "line 2: This is not valid YAML: found undefined alias 'absent'"),
        ("", "empty"),
        ("age,income\n31,5000\n", "mlrun init"),
    ],
)
def test_errors_say_where_and_what(text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (f"```yaml\n{PLAIN}```", 1, "code fence"),
        (PLAIN.replace("  target", "\xa0\xa0target"), 3, "no-break space"),
        (PLAIN.replace("alpha: ", "alpha:\xa0"), 7, "no-break space"),
        (PLAIN.replace("- name", "-\xa0name"), 5, "no-break space"),
        (PLAIN.replace("ridge", "ri\x07dge"), 5, "control character U+0007"),
        (PLAIN.replace("data/año.csv", '"data\\train.csv"'), 2, "backslash"),
        (PLAIN.replace("data/año.csv", '"data\\iris.csv"'), 2, "backslash"),
        (PLAIN.replace("data/año.csv", '"C:\\Users\\a.csv"'), 2, "backslash"),
    ],
)
def test_what_yaml_cannot_read_is_refused_with_its_line_and_cause(text, line, cause):
    message = refusal(text)
    assert message.startswith(f"config.yaml, line {line}: ")
    assert cause in message


def test_limits():
    assert "1,000,000 bytes" in refusal("#" * (MAX_BYTES + 1))
    assert "32 levels" in refusal("seed: " + "[" * 40 + "]" * 40)
    assert "line 1" in refusal("seed: " + "[" * 100_000)
    doubling = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12))
    assert "100,000 values" in refusal("a0: &a0 1\n" + doubling)
    assert "alias" in refusal("data: &loop {types: *loop}")
    endless = {}
    endless["data"] = endless
    with pytest.raises(ConfigError, match="32 levels"):
        load_config(endless)


def test_anchors_and_merge_keys():
    config = load("model:\n- &a {name: svm, params: {C: 1}}\n- {<<: *a, label: again}")
    assert [(entry.label, entry.params) for entry in config.model] == [(None, {"C": 1}), ("again", {"C": 1})]


def test_extends_merges_mappings_replaces_lists_and_keeps_each_files_folder():
    write("data: {path: a.csv, drop: [x, y]}\nmodel: svm\ngates: {roc: {min: 0.5}, pr: {min: 0.5}}", "base/base.yaml")
    child = "extends: ../base/base.yaml\ndata: {test_path: b.csv, drop: z}\nmodel: {params: {C: 2}}\ngates: {pr: null}"
    config = load_config(write(child, "mine/second.yaml")).config
    assert (config.data.path, config.data.test_path) == (Path.cwd() / "base/a.csv", Path.cwd() / "mine/b.csv")
    assert (config.name, config.data.drop, list(config.gates)) == ("second", ["z"], ["roc"])
    assert (config.model[0].name, config.model[0].params) == ("svm", {"C": 2})


def test_extends_names_the_file_at_fault():
    write("\ncv: {folds: 0}", "base.yaml")
    assert refusal("extends: base.yaml\ncv: {repeats: 2}").startswith("base.yaml, line 2: cv.folds")
    assert "Did you mean 'base.yaml'?" in refusal("extends: bsae.yaml")
    write("extends: config.yaml", "base.yaml")
    assert "config.yaml -> base.yaml -> config.yaml" in refusal("extends: base.yaml")


@pytest.mark.parametrize(
    ("key", "located"),
    [
        ("model.0.space.preprocessing.select.k", "config.yaml, line 4: model.space.preprocessing.select.k"),
        ("model.0.params.C", "--set model.params.C=1: model.params.C"),
        ("metrics.1", "config.yaml, line 5: metrics.1"),
        ("data.target", "config.yaml: data.target"),
    ],
)
def test_later_errors_are_located(key, located):
    path = write("model:\n  name: svm\n  space:\n    preprocessing.select.k: [1]\nmetrics: roc, pr")
    with pytest.raises(ConfigError) as caught, load_config(path, ["model.params.C=1"]).locating():
        raise ConfigError("No.", key=key)
    assert str(caught.value) == f"{located}: No."


def test_a_mapping_may_hold_python_values_and_is_left_alone():
    mapping = {"data": {"path": Path("a.csv"), "positive": 1}, "model": {"name": "knn", "space": {"k": np.arange(2)}}}
    loaded = load_config(mapping, ["data.target=y"])
    assert (loaded.path, loaded.config.data.path, loaded.config.data.positive) == (None, Path.cwd() / "a.csv", "1")
    assert loaded.config.model[0].space == {"k": [0, 1]}
    assert mapping["data"] == {"path": Path("a.csv"), "positive": 1}
