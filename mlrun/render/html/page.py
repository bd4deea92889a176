"""Fills the report's template. Everything that goes in is escaped, and the page loads nothing from anywhere."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mlrun.core.wording import counted
from mlrun.render import numbers, text
from mlrun.render.clusters import profile_table
from mlrun.render.html.figures import is_wide
from mlrun.render.leaderboard import with_spread
from mlrun.render.ranking import leaders
from mlrun.render.verdicts import gate_terms, gate_verdict
from mlrun.results.report import Section
from mlrun.results.run import RunResult

_MOST_CANDIDATES = 10


def report_page(result: RunResult, sections: Sequence[Section], drawings: Mapping[str, bytes]) -> str:
    """`drawings` holds each chart's SVG by its name."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.filters |= {
        function.__name__: function
        for function in (
            numbers.number,
            counted,
            numbers.duration,
            numbers.settings,
            with_spread,
            gate_terms,
            gate_verdict,
        )
    }
    return environment.get_template("report.html").render(
        result=result,
        sections=sections,
        drawings={name: b64encode(drawing).decode() for name, drawing in drawings.items()},
        leaders=leaders(result, _MOST_CANDIDATES),
        interval=numbers.interval,
        is_wide=is_wide,
        profile_table=profile_table,
    )


def _visible(value: Any) -> Any:
    return text.safe(value) if type(value) is str else value
