import pytest

from mlrun.config.settings import Config, Data
from mlrun.data.dataset.loading import load_dataset
from mlrun.data.io import delimited, source
from mlrun.data.table.typed import read_table


@pytest.fixture
def saved(tmp_path):
    """Saves text, bytes or a DataFrame, and gives the path."""

    def save(contents, name="data.csv"):
        path = tmp_path / name
        if hasattr(contents, "to_csv"):
            contents = contents.to_csv(index=False)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return save


@pytest.fixture
def read(saved):
    return lambda contents, name="data.csv", **settings: read_table(saved(contents, name), Data(**settings))


@pytest.fixture
def load(saved):
    """Loads contents as a dataset whose target is `y`. Keywords are sections of the config, or keys of `data`."""

    def load(contents, **keys):
        sections = {key: keys.pop(key) for key in ("task", "split", "cv") if key in keys}
        data = {"path": saved(contents), "target": "y", **keys}
        return load_dataset(Config.model_validate({"data": data, **sections}))

    return load


@pytest.fixture
def small_batches(monkeypatch):
    """Makes a file of a few thousand rows come in many batches, as a large one does."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(source, "BATCH_CELLS", 1)
