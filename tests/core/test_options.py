"""Declared values and options: what they take, what their errors say, and how they describe themselves."""

import math

import pytest

from mlrun.core.errors import ConfigError
from mlrun.core.options import (
    COUNT,
    FLAG,
    NUMBER,
    POSITIVE,
    SHARE,
    SHARE_UP_TO_ONE,
    Option,
    between,
    check_options,
    one_of,
    rising_pair,
    whole,
)

DECLARED = {
    "k": Option(None, "How many.", COUNT | SHARE | one_of("all"), ("n_features",)),
    "whiten": Option(False, "Scale them.", FLAG),
}


@pytest.mark.parametrize(
    ("values", "taken", "refused"),
    [
        (NUMBER, [-1, 0.5, 10**400], [True, "1", None, math.inf, math.nan]),
        (whole(2, 5), [2, 5], [1, 6, 3.0, "3"]),
        (COUNT, [1], [0, True]),
        (POSITIVE, [1e-9], [0]),
        (SHARE, [0.5], [0, 1]),
        (SHARE_UP_TO_ONE, [0.5, 1], [0, 1.1]),
        (FLAG, [True, False], [1, "true"]),
        (one_of("a", None), ["a", None], ["b", ["a"]]),
        (rising_pair(between(0, 1)), [[0, 1], (0.5, 0.5)], [[1, 0], [0, 2], [0], 0]),
    ],
)
def test_values_take_only_what_they_declare(values, taken, refused):
    assert [value for value in taken + refused if values.allows(value)] == taken


def test_options_get_their_own_names_and_their_defaults():
    assert check_options("pca", DECLARED, {"n_features": 3}) == {"k": 3, "whiten": False}
    assert check_options("pca", DECLARED, {"k": None}) == {"k": None, "whiten": False}


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"whitten": True}, "whitten: pca has no option 'whitten'. Did you mean 'whiten'?"),
        ({"whiten": None}, "whiten: Cannot use None for 'whiten' of pca. Write true or false."),
        ({"n_features": "alll"}, "n_features: Cannot use 'alll' for 'n_features' of pca. Did you mean 'all'?"),
        ({"k": 1, "n_features": 1}, "n_features: 'k' is given twice, under two spellings. Keep one."),
    ],
)
def test_an_error_gives_the_key_the_problem_and_what_to_do(written, message):
    with pytest.raises(ConfigError) as raised:
        check_options("pca", DECLARED, written)
    assert str(raised.value) == message


def test_an_option_describes_its_values_and_its_default():
    assert DECLARED["whiten"].describe() == "Scale them. Takes true or false. By default false."
    assert Option(None, "Which.", one_of("l1", "l2", "max")).describe() == "Which. Takes l1, l2 or max."
