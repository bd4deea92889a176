import re
from pathlib import Path

import pytest

from mlrun.config import settings
from mlrun.config.loading import load_config

PAGE = (Path(__file__).parents[2] / "docs" / "config.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("title", "section"),
    [
        ("data", settings.Data),
        ("split", settings.Split),
        ("cv", settings.CrossValidation),
        ("preprocessing", settings.Preprocessing),
        ("model", settings.ModelEntry),
        ("search", settings.Search),
        ("gates", settings.Gate),
        ("compute", settings.Compute),
    ],
)
def test_each_section_lists_its_keys(title, section):
    text = PAGE.partition(f"### {title}\n")[2].partition("\n##")[0]
    assert re.findall(r"^\| `(\w+)` \|", text, re.MULTILINE) == list(section.model_fields)


@pytest.mark.parametrize("example", re.findall(r"```yaml\n([^#]*?)```", PAGE))
def test_examples_load(example, tmp_path):
    (tmp_path / "base.yaml").write_text("model: logistic")
    (tmp_path / "example.yaml").write_text(example)
    assert load_config(tmp_path / "example.yaml").config.model
