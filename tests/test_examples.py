"""Every example in configs/ runs as its own comment says, and learns something."""

import re
from pathlib import Path

import pytest

import mlrun

EXAMPLES = sorted((Path(__file__).parents[1] / "configs").glob("*.yaml"))


@pytest.mark.parametrize("config", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs_without_a_warning_and_beats_the_baseline(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [verb] = re.findall(rf"# +mlrun (fit|tune) configs/{config.name}", config.read_text())
    result = getattr(mlrun, verb)(config, jobs=1)

    assert [finding for finding in result.findings if finding.level == "warning"] == []
    assert all(gate.passed for gate in result.gates)
    assert {candidate.status for candidate in result.candidates} <= {"complete", "pruned"}
    gain = result.headline[result.metric] - result.baseline.get(result.metric, 0)
    assert (gain > 0) == result.higher_is_better
