"""Rare classes, imbalance, and labels that may mean missing."""

from tests.data.dataset.tables import table, warnings


def test_rare_uneven_and_suspicious_classes_are_reported(load):
    dataset = load(table(400, y=["big"] * 378 + ["small"] * 20 + ["tiny"] * 2))
    assert any(finding.code == "small-class" and "'tiny' has 2 rows" in finding.message for finding in dataset.findings)
    assert any(finding.code == "imbalance" and "'small' has 5.0%" in finding.message for finding in dataset.findings)
    assert "missing-as-class" in warnings(load(table(400, y=["cat", "dog", "cow", "NA"] * 100)))
