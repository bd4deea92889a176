"""The table over the number of clusters, and what the chosen clusters look like."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console

from mlrun.core.wording import first_few
from mlrun.render.console import heading, indented, styled, table
from mlrun.render.numbers import number
from mlrun.render.text import shortened
from mlrun.results.run import Cluster, RunResult, Trait

_MOST_PROFILE_ROWS = 20
_STANDS_OUT = "*"
_WIDE_COLUMN = 11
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


@dataclass(frozen=True)
class ProfileTable:
    """The clusters' profiles as text, for the terminal and the report."""

    caption: str
    headings: list[str]
    # Each row's name, and a cell under each heading.
    rows: list[tuple[str, list[str]]]
    remarks: list[str]


def profile_table(clusters: list[Cluster], most_clusters: int) -> ProfileTable:
    """The largest clusters, beside all rows."""
    total = sum(cluster.rows for cluster in clusters)
    largest = {cluster.cluster for cluster in sorted(clusters, key=lambda cluster: -cluster.rows)[:most_clusters]}
    shown = [cluster for cluster in clusters if cluster.cluster in largest]
    headings = ["noise" if cluster.cluster < 0 else str(cluster.cluster) for cluster in shown]
    sizes = [cluster.rows for cluster in shown]
    remarks = []
    if shown[0].traits is None:
        caption = "means of numbers, commonest levels of categories"
        rows = [(name, [_cell(each.profile[name]) for each in shown]) for name in shown[0].profile]
    else:
        headings.append("all")
        sizes.append(total)
        caption = f"means and shares; {_STANDS_OUT} stands out from the other rows"
        rows = [_trait_row(traits) for traits in zip(*(cluster.traits or [] for cluster in shown), strict=True)]
        telling = {trait.column for trait in shown[0].traits}
        plain = [name for name in shown[0].profile if name not in telling]
        if plain and len(rows) <= _MOST_PROFILE_ROWS:
            remarks.append(f"No cluster stands out in {first_few(plain)}.")
    left_out = {"smaller clusters": len(clusters) - len(shown), "more rows": len(rows) - _MOST_PROFILE_ROWS}
    if rest := [f"{count:,} {what}" for what, count in left_out.items() if count > 0]:
        remarks.append(f"{' and '.join(rest)} are in result.json.")
    size_rows = [("rows", [f"{size:,}" for size in sizes]), ("share", [f"{size / total:.1%}" for size in sizes])]
    return ProfileTable(caption, headings, size_rows + rows[:_MOST_PROFILE_ROWS], remarks)


def _trait_row(traits: Sequence[Trait]) -> tuple[str, list[str]]:
    """One trait of each cluster, and then of all rows."""
    first = traits[0]
    is_share = first.level is not None
    cells = [(_STANDS_OUT if trait.stands_out else "") + _cell(trait.value, is_share) for trait in traits]
    name = f"{first.column}: {first.level}" if is_share else first.column
    return name, [*cells, _cell(first.overall, is_share)]


def _cell(value: float | str | None, is_share: bool = False) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.0%}" if is_share and value is not None else number(value)


def show_clusters(console: Console, clusters: list[Cluster]) -> None:
    if not clusters:
        return
    room = console.width - _NAME_WIDTH
    overall_columns = 0 if clusters[0].traits is None else 1
    profiles = profile_table(clusters, max(2, room // _column_width(clusters) - overall_columns))
    count = len(profiles.headings)
    width = max(_WIDE_COLUMN, room // count - 2)
    heading(console, "Clusters", profiles.caption)
    listed = table("cluster", *profiles.headings, numeric=range(1, count + 1))
    for position, (name, cells) in enumerate(profiles.rows):
        listed.add_row(name, *(shortened(cell, width) for cell in cells), style=None if position else "bold")
    indented(console, listed)
    for remark in profiles.remarks:
        indented(console, styled(remark, "dim"))


def _column_width(clusters: list[Cluster]) -> int:
    """With the gap before it."""
    cells = (cell for _, row in profile_table(clusters, len(clusters)).rows for cell in row)
    return min(_WIDE_COLUMN, max(map(len, cells)) + 2)
