"""The chart of what a model relies on."""

from mlrun.results.charts import Axis, Bars, Chart, Panel, Rule
from mlrun.results.explanation import Explanation, once_a_set

_MOST_BARS = 15


def importance_charts(explanation: Explanation) -> list[Chart]:
    known = [each for each in once_a_set(explanation.importances) if each.importance is not None]
    if not (shown := known[:_MOST_BARS]):
        return []
    lengths, spreads = [each.importance or 0 for each in shown], [each.std or 0 for each in shown]
    effect = f"worsening of {explanation.metric}" if explanation.metric else "share of rows that move"
    panel = Panel([Bars([each.label for each in shown], lengths, spreads), Rule("x", 0)], Axis(effect))
    caption = f"{explanation.meaning} Measured on {explanation.source}"
    if len(shown) < len(known):
        caption += f" The top {len(shown)} of {len(known):,} columns."
    return [Chart("importances", "Importances", caption, [panel])]
