import json
import pkgutil
import shlex
import subprocess
import sys

import pytest
import typer

from mlrun.cli import commands
from mlrun.cli.app import COMMANDS, build, run

NAMES = [module.name for module in pkgutil.iter_modules(commands.__path__)]


@pytest.fixture
def mlrun(capfd):
    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return (status, *capfd.readouterr())

    return call


@pytest.mark.parametrize("name", NAMES)
def test_each_help_has_examples_that_parse(mlrun, name):
    status, out, _ = mlrun(name, "--help")
    assert status == 0
    assert f"mlrun {name}" in out.partition("Examples:")[2]
    parser = typer.main.get_command(build(name)).commands[name]
    for example in COMMANDS[name].examples:
        parser.make_context(name, shlex.split(example.partition(" > ")[0])[2:])


def test_help_imports_nothing_heavy():
    code = "import sys; from mlrun.cli.app import run; run([]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pyarrow", "pandas", "sklearn", "rich"} & set(modules)


def test_version(mlrun):
    status, out, _ = mlrun("--version")
    assert (status, out.split()[0]) == (0, "mlrun")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fti", "'fit'"),
        ("fit --jbos 2", "--jobs"),
        ("fit --jobs 0", "--jobs"),
        ("predict", "--data"),
        ("evaluate --interval wide", "0.9 or 90%"),
        ("list", "metrics"),
        ("evaluate --markdown", "one of them"),
        ("list modles", "'models'"),
    ],
)
def test_bad_usage_is_json_too(mlrun, line, words):
    status, out, err = mlrun(*line.split(), "--json")
    error = json.loads(out)["error"]
    assert (status, error["code"]) == (2, "usage")
    assert words in error["message"]
    assert words in err


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("models", "stacking"),
        ("metric", "roc"),
        ("steps", "smote"),
        ("scale", "robust"),
        ("findings", "identifier-column"),
    ],
)
def test_list(mlrun, kind, name):
    assert name in [entry["name"] for entry in json.loads(mlrun("list", kind, "--json")[1])["entries"]]
    assert name in mlrun("list", kind)[1]


def test_schema_offers_the_catalogue(mlrun):
    assert "lightgbm" in json.dumps(json.loads(mlrun("schema")[1])["$defs"]["Model"])


def test_from_fit_to_predictions(mlrun, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{n * 37 % 101 / 7:.3f},{n % 13},{'sí' if n * 37 % 101 + n % 30 > 70 else 'no'}" for n in range(150)]
    (tmp_path / "a.csv").write_text("\n".join(["x,[/z],y", *rows]), encoding="utf-8")
    (tmp_path / "a.yaml").write_text("data: {path: a.csv, target: y}\nmodel: logistic")

    assert "logistic" in mlrun("fit", "a.yaml")[1]
    assert mlrun("tune", "--set", "search.trials=3", "--set", "gates.roc.max=0.1")[0] == 1
    assert "ROC curve" in mlrun("evaluate", "--metrics", "roc, pr")[1]
    assert "| roc | FAILED |" in mlrun("evaluate", "--markdown")[1]
    assert [entry["command"] for entry in json.loads(mlrun("runs", "--json")[1])["runs"]] == ["tune", "fit"]

    status, csv, err = mlrun("predict", "--data", "a.csv", "--keep", "[/z]")
    assert (status, len(csv.splitlines())) == (0, 151)
    assert "Predicted 150 rows" in err
    assert mlrun("predict", "--data", "a.csv", "--keep", "[/z]", "--output", "out.csv")[0] == 0
    assert (tmp_path / "out.csv").read_text(encoding="utf-8-sig") == csv
    document = json.loads(mlrun("predict", "--data", "a.csv", "--json")[1])
    assert (document["output"], len(document["predictions"])) == (None, 150)


@pytest.fixture
def fitted(mlrun, tmp_path, monkeypatch):
    """A regression in the folder `run`, on a file with a comma in a column's name."""
    monkeypatch.chdir(tmp_path)
    rows = [f"{n % 7},{n % 13},{n * 37 % 101},{n % 7 + n % 13 + n % 5 / 9:.3f}" for n in range(100)]
    (tmp_path / "a.csv").write_text("\n".join(['a,b,"a,b",y', *rows]))
    (tmp_path / "a.yaml").write_text("data: {path: a.csv, target: y}\nmodel: ridge")
    assert mlrun("fit", "a.yaml", "--out", "run", "--jobs", "-1")[0] == 0


@pytest.mark.parametrize(("written", "names"), [("b,a", ["b", "a"]), ("B, a", ["b", "a"]), ("a,b", ["a,b"])])
def test_commas_part_columns_unless_a_column_has_that_name(mlrun, fitted, written, names):
    predicted = json.loads(mlrun("predict", "run", "--data", "a.csv", "--keep", written, "--json")[1])
    assert list(predicted["predictions"][0]) == [*names, "prediction"]
    explained = json.loads(mlrun("explain", "run", "--feature", written, "--json")[1])
    assert [each["feature"] for each in explained["dependence"]] == names


def test_an_interval_may_be_a_percentage(mlrun, fitted):
    assert json.loads(mlrun("evaluate", "run", "--interval", "80%", "--json")[1])["intervals"]["level"] == 0.8


def test_a_run_given_as_a_config_points_to_its_winner(mlrun, fitted):
    status, _, err = mlrun("fit", "run")
    assert status == 2
    assert "best.yaml" in err


def test_a_run_outside_the_runs_folder_must_be_named(mlrun, fitted):
    status, _, err = mlrun("evaluate")
    assert status == 2
    assert "--out must be named" in err


def test_init_without_a_target_shows_the_last_columns_too(mlrun, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("".join(f"x{n}," for n in range(30)) + "label\n" + "1," * 30 + "0\n")
    err = mlrun("init", "a.csv")[2]
    assert "'x9', ... (11 more), 'x21'" in err
    assert "'label'" in err
