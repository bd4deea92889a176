import json
from pathlib import Path

import pytest

from mlrun.config import yaml_text
from mlrun.config.loading import load_config
from mlrun.config.schema import json_schema
from mlrun.config.writing import to_mapping

EVERY_KEY = Path(__file__).with_name("every_key.yaml")
SCHEMA = json_schema({"model": ["logistic"], "metric": ["roc"], "scale": ["robust"]})


@pytest.fixture(scope="module")
def validator():
    kind = pytest.importorskip("jsonschema").Draft202012Validator
    kind.check_schema(SCHEMA)
    return kind(SCHEMA)


def test_every_key_is_described():
    keys = [item for section in (SCHEMA, *SCHEMA["$defs"].values()) for item in section.get("properties", {}).items()]
    assert [name for name, key in keys if not key.get("description")] == []


def test_it_takes_shorthands_and_what_mlrun_writes(validator):
    validator.validate(json.loads(json.dumps(yaml_text.parse(EVERY_KEY.read_text(), "test"))))
    validator.validate(to_mapping(load_config(EVERY_KEY).config, None))


@pytest.mark.parametrize(
    "wrong", [{"dta": {}}, {"cv": {"strategy": "kfolds"}}, {"model": [{"param": {}}]}, {"gates": {"roc": 0.8}}]
)
def test_it_catches_slips(validator, wrong):
    assert not validator.is_valid(wrong)
