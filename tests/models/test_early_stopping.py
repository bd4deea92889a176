"""Boosting ends once separable classes are separated, and goes on for a numeric target in any units."""

import pytest

from mlrun.models.early_stopping import EarlyStopper


def rounds_until_stop(loss_at, **options):
    stopper = EarlyStopper(0.05, 3000, **options)
    return next(rounds for rounds in range(1, 10_001) if stopper.record(rounds, loss_at(rounds)))


def test_a_log_loss_that_falls_for_ever_stops_near_zero():
    # With column sampling and a penalty, the loss on separable classes falls like this.
    assert rounds_until_stop(lambda rounds: 0.69 / rounds, is_classification=True) == pytest.approx(
        0.69 / (10 / 3000), abs=1
    )
    assert rounds_until_stop(lambda rounds: 0.69 / rounds) > 2000


def test_a_loss_with_an_offset_is_not_taken_for_one_near_zero():
    def loss_at(rounds):
        return 1 / rounds - 1

    assert rounds_until_stop(loss_at, is_classification=True) == rounds_until_stop(loss_at)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_a_squared_error_change_nothing(unit):
    assert rounds_until_stop(lambda rounds: unit * 0.99**rounds) == rounds_until_stop(lambda rounds: 0.99**rounds)


@pytest.mark.parametrize(("best", "stop"), [(20, 35), (1000, 1300)])
def test_patience_grows_with_the_best_round(best, stop):
    stopper = EarlyStopper(0.1, 1000)
    rounds = next(n for n in range(1, 5001) if stopper.is_due(n) and stopper.record(n, 1 + abs(n - best)))
    assert stopper.best_round == pytest.approx(best, rel=0.04)
    assert rounds == pytest.approx(stop, rel=0.07)
