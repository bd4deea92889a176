"""The forms of `threshold`: a probability, a metric to optimise, or a target such as `{top: 5%}`."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from mlrun.config.section import ConfigSection, read_name
from mlrun.config.spelling import Invalid, Real, read_number

# A target as it is typed on a command line: `top=5%`, `top 5%`, `recall>=0.8`, `{recall: 0.8}`.
_TARGET_IN_TEXT = re.compile(r"""[\s{"']*(top|recall|precision)["'\s:=>@_-]*([\d.][^}"']*)["'}\s]*""", re.IGNORECASE)
_FORMS = "Give a probability such as 0.3, a metric such as f1, or one of {top: 5%}, {recall: 80%} and {precision: 90%}."


class Percentage(float):
    """A probability that was written as `5%`, by someone who may have meant the top 5% of the rows."""


def _check_share(share: float) -> float:
    if not 0 < share <= 1:
        raise Invalid(f"It should be a share above 0 and at most 1, not {share:g}.", "Write it like 0.05 or 5%.")
    return share


_Share = Annotated[Real, AfterValidator(_check_share)]


class ThresholdTarget(ConfigSection):
    """What the threshold should deliver. It takes one of these keys."""

    top: _Share | None = None
    """The share of the rows to flag."""
    recall: _Share | None = None
    """The least recall. The threshold is the highest that reaches it."""
    precision: _Share | None = None
    """The least precision. The threshold has the best recall among those that reach it."""

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        given = [name for name, share in self if share is not None]
        if len(given) != 1:
            problem = f"One threshold cannot deliver {' and '.join(given)}." if given else "It has no target."
            raise Invalid(problem, "Give one of top, recall and precision. null removes an inherited one.")
        return self

    def __str__(self) -> str:
        return "".join(f"{{{name}: {share}}}" for name, share in self if share is not None)


def _read_threshold(written: Any, _: ValidatorFunctionWrapHandler) -> float | str | ThresholdTarget | None:
    if written is None:
        return None
    if isinstance(written, str) and (match := _TARGET_IN_TEXT.fullmatch(written)):
        written = {match[1].lower(): match[2]}
    if isinstance(written, dict | ThresholdTarget):
        return ThresholdTarget.model_validate(written)
    if isinstance(written, str) and written[:1].isalpha() and written.lower() != "top" and "=" not in written:
        return read_name(written)
    try:
        probability = read_number(written)
    except Invalid as error:
        raise Invalid(str(error), _FORMS) from None
    if not 0 <= probability <= 1:
        raise Invalid(f"It should be a probability from 0 to 1, not {probability}.", _FORMS)
    return Percentage(probability) if "%" in str(written) else float(probability)


ThresholdSetting = Annotated[float | str | ThresholdTarget | None, WrapValidator(_read_threshold)]
