"""What becomes of a library's warnings during a fit, in a thread and in a worker process."""

import logging
import subprocess
import sys
import warnings

import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from tests.samples import codes, config_for, fit, table

UNCONVERGED = {"name": "logistic", "params": {"solver": "saga", "max_iter": 1}}
HERE = "tests.engine.test_warnings_in_fits"


class OutdatedRidge(Ridge):
    def fit(self, X, y):
        warnings.warn("This call is going away.", FutureWarning, stacklevel=1)
        return super().fit(X, y)


class StrictRidge(Ridge):
    def fit(self, X, y):
        with warnings.catch_warnings(action="error"):
            warnings.warn("The matrix is singular.", RuntimeWarning, stacklevel=1)


def test_a_warning_that_an_estimator_raises_in_a_worker_fails_its_candidate_with_the_message():
    result = fit(table("regression"), model=["ridge", f"{HERE}.StrictRidge"])
    assert [candidate.error for candidate in result.candidates] == [None, "RuntimeWarning: The matrix is singular."]


def test_a_warning_that_a_library_raises_in_a_thread_fails_only_its_candidate(monkeypatch):
    def strict_fit(*arguments, **options):
        raise RuntimeWarning("The matrix is singular.")

    monkeypatch.setattr(DecisionTreeRegressor, "fit", strict_fit)
    result = fit(table("regression"), model=["ridge", "decision_tree"])
    assert [candidate.status for candidate in result.candidates] == ["complete", "failed"]


def test_a_solver_that_does_not_converge_gives_a_finding_and_a_log_line_but_no_warning(caplog, recwarn):
    with caplog.at_level(logging.INFO, "mlrun.warnings"):
        result = fit(table(), model=UNCONVERGED)
    assert "not-converged" in codes(result)
    assert "ConvergenceWarning" in caplog.text
    assert not recwarn


def test_a_deprecation_in_a_thread_is_an_error_under_the_callers_filters(monkeypatch):
    def outdated_fit(*arguments, **options):
        warnings.warn("This call is going away.", DeprecationWarning, stacklevel=1)

    monkeypatch.setattr(DecisionTreeRegressor, "fit", outdated_fit)
    with pytest.raises(DeprecationWarning, match="going away"):
        fit(table("regression"), model=["ridge", "decision_tree"])


def test_a_deprecation_in_a_worker_process_is_an_error_under_the_callers_filters():
    with pytest.raises(FutureWarning, match="going away"):
        fit(table("regression"), model=f"{HERE}.OutdatedRidge")


@pytest.mark.parametrize("flags", [[], ["--debug"]], ids=["plain", "debug"])
def test_only_debug_shows_the_warnings(flags, tmp_path):
    (tmp_path / "config.yaml").write_text(str(config_for(table(), model=UNCONVERGED)))
    command = subprocess.run([sys.executable, "-m", "mlrun", "fit", *flags], capture_output=True, text=True, check=True)
    assert ("ConvergenceWarning" in command.stderr) == bool(flags)
