"""The table over the number of clusters, and what the chosen clusters look like."""

from rich.console import Console

from mlrun.core.results import Cluster, RunResult
from mlrun.render.console import heading, indented, styled, table
from mlrun.render.numbers import number
from mlrun.render.text import shortened

_MOST_PROFILE_COLUMNS = 20
_COLUMN_WIDTH = 11
_NAME_WIDTH = 22


def show_cluster_counts(console: Console, result: RunResult) -> None:
    if not result.cluster_counts:
        return
    labels = {candidate.id: candidate.label for candidate in result.candidates}
    metrics = list(dict.fromkeys(name for row in result.cluster_counts for name in row.scores))
    # Inertia is what the elbow is read from, so it keeps its place when there is no room for all.
    metrics.sort(key=lambda name: (name != result.metric, name != "inertia"))
    metrics = metrics[: max(2, (console.width - 28) // 16)]
    heading(console, "Number of clusters")
    counts = table("model", "k", *metrics, "", numeric=range(1, len(metrics) + 2))
    for row in result.cluster_counts:
        is_chosen = row.candidate == result.best.id
        marks = ", ".join(mark for mark, holds in (("best", is_chosen), ("elbow", row.elbow)) if holds)
        scores = (number(row.scores.get(name)) for name in metrics)
        counts.add_row(labels.get(row.candidate), str(row.k), *scores, marks, style="bold" if is_chosen else None)
    indented(console, counts)


def show_clusters(console: Console, clusters: list[Cluster]) -> None:
    if not clusters:
        return
    total = sum(cluster.rows for cluster in clusters)
    room = max(2, (console.width - _NAME_WIDTH) // _COLUMN_WIDTH)
    largest = sorted(clusters, key=lambda cluster: -cluster.rows)[:room]
    shown = [cluster for cluster in clusters if cluster in largest]
    columns = list(shown[0].profile)
    heading(console, "Clusters", "means of numbers, commonest levels of categories")
    names = ("noise" if cluster.cluster < 0 else str(cluster.cluster) for cluster in shown)
    profiles = table("cluster", *names, numeric=range(1, len(shown) + 1))
    profiles.add_row("rows", *(f"{cluster.rows:,}" for cluster in shown), style="bold")
    profiles.add_row("share", *(f"{cluster.rows / total:.1%}" for cluster in shown))
    width = max(_COLUMN_WIDTH, (console.width - _NAME_WIDTH) // len(shown) - 1)
    for column in columns[:_MOST_PROFILE_COLUMNS]:
        profiles.add_row(column, *(_cell(cluster.profile.get(column), width) for cluster in shown))
    indented(console, profiles)
    left_out = {"smaller clusters": len(clusters) - len(shown), "more columns": len(columns) - _MOST_PROFILE_COLUMNS}
    if remarks := [f"{count:,} {what}" for what, count in left_out.items() if count > 0]:
        indented(console, styled(f"{' and '.join(remarks)} are in result.json", "dim"))


def _cell(value: float | str | None, width: int) -> str:
    return shortened(value, width - 1) if isinstance(value, str) else number(value)
