"""Misspelt names are reported though the data cannot be read."""

import subprocess
import sys

import pytest

import mlrun
from mlrun.core.errors import ConfigError


@pytest.mark.parametrize("verb", [mlrun.fit, mlrun.check])
@pytest.mark.parametrize(
    ("settings", "key", "meant"),
    [
        ({"model": ["knn", "logistc"]}, "model.1.name", "logistic"),
        ({"metrics": ["confusion", "acuracy"]}, "metrics", "accuracy"),
        ({"preprocessing": {"scale": "robst"}}, "preprocessing.scale", "robust"),
        ({"preprocessing": {"columns": {"x": {"impute": "medain"}}}}, "preprocessing.columns.x.impute", "median"),
        ({"model": {"name": "knn", "preprocessing": {"reduce": "pcaa"}}}, "model.preprocessing.reduce", "pca"),
    ],
)
def test_a_misspelt_name_comes_before_the_data(verb, settings, key, meant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError) as caught:
        verb({"data": {"path": "absent.csv", "target": "y"}, **settings})
    assert caught.value.key == key
    assert f"'{meant}'" in caught.value.hint


@pytest.mark.parametrize("verb", ["fit", "check"])
def test_a_misspelt_metric_loads_neither_the_engine_nor_the_readers(verb, tmp_path):
    (tmp_path / "config.yaml").write_text("metrics: acuracy")
    code = f"import sys; from mlrun.cli.app import run; run(['{verb}']); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path).split())
    assert "mlrun.metrics.measures" in modules
    assert not {"mlrun.engine.cv.cross_validator", "pyarrow"} & modules
