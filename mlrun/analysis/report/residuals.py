"""Charts of a regression's held-out errors."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from mlrun.analysis.report.sampling import histogram, sample, sample_remark
from mlrun.core.predictions import Predictions
from mlrun.results.charts import Axis, Chart, Line, Panel, Points, Rule

_QUANTILES = 200


def residual_charts(p: Predictions) -> Iterator[Chart]:
    errors = p.actual - p.output
    kept = sample(len(p))
    shown, remark = p.take(kept), sample_remark(len(kept), len(p))
    ends = [min(shown.actual.min(), shown.output.min()), max(shown.actual.max(), shown.output.max())]
    diagonal = Line(ends, ends, colour=None, style="guide")
    panel = Panel([Points(shown.output, shown.actual), diagonal], Axis("predicted"), Axis("actual"))
    yield Chart("predicted", "Actual against predicted", f"A perfect model lies on the diagonal.{remark}", [panel])

    residual = Axis("residual (actual - predicted)")
    panel = Panel([Points(shown.output, errors[kept]), Rule("y", 0)], Axis("predicted"), residual)
    caption = "A curve means a missed pattern; a funnel means that errors grow with the prediction."
    yield Chart("residuals", "Residuals", caption + remark, [panel])

    panel = Panel([histogram(errors), Rule("x", 0)], residual, Axis("rows", "whole"))
    yield Chart("residual-sizes", "Size of the residuals", "A centre away from zero is a bias.", [panel])

    count = min(len(p), _QUANTILES)
    shares = (np.arange(count) + 0.5) / count
    normal = np.array([NormalDist().inv_cdf(share) for share in shares])
    expected = Line(normal, errors.mean() + errors.std() * normal, colour=None, style="guide")
    observed = Points(normal, np.quantile(errors, shares, method="hazen"))
    panel = Panel([observed, expected], Axis("normal quantile"), residual)
    caption = "Ends that bend away from the line mean more large errors than a normal distribution has."
    yield Chart("residual-quantiles", "Normal quantile plot", caption, [panel])
