"""Charts of a clustering: the elbow, silhouettes, a dendrogram and a view in two dimensions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mlrun.analysis.report.sampling import MOST_SERIES, coloured_points, sample, sample_remark
from mlrun.core.rows import Array, Matrix, Rows
from mlrun.pipeline.recipe import FittedSteps
from mlrun.results.charts import Axis, Chart, Histogram, Line, Mark, Panel, Points, Rule
from mlrun.results.run import RunResult

_LEAVES = 30
# Sparse features are reduced to this many directions before anything that needs them dense.
_SPARSE_DIRECTIONS = 50


def count_charts(result: RunResult) -> Iterator[Chart]:
    chosen = [Rule("x", row.k, "chosen") for row in result.cluster_counts if row.candidate == result.best.id]
    plots = {
        "inertia": ("elbow", "Elbow", "After the elbow, one more cluster gains little."),
        result.metric: ("clusters-score", "Score by number of clusters", "This score chose the number."),
    }
    for metric, (name, title, caption) in plots.items():
        rows = [(row, score) for row in result.cluster_counts if (score := row.scores.get(metric)) is not None]
        line = Line([row.k for row, _ in rows], [score for _, score in rows], style="dotted")
        elbow = [Points([row.k], [score], "elbow", 1) for row, score in rows if row.elbow and metric == "inertia"]
        if rows:
            yield Chart(name, title, caption, [Panel([line, *elbow, *chosen], Axis("clusters", "whole"), Axis(metric))])


def shape_charts(result: RunResult, rows: Rows, labels: Array, steps: FittedSteps) -> Iterator[Chart]:
    """In the space that the model saw: after preprocessing."""
    kept = sample(len(rows))
    prepared, labels = steps.transform(replace(rows.take(kept), target=None)), labels[kept].astype(np.intp)
    if len(kept) < 3:
        return
    remark, points = sample_remark(len(kept), len(rows)), _dense(prepared.values)
    charts = [_view(points, labels, prepared.names), _silhouettes(prepared.values, labels), _dendrogram(points, result)]
    yield from (replace(chart, caption=chart.caption + remark) for chart in charts if chart)


def _dense(points: Matrix) -> Array:
    if isinstance(points, np.ndarray):
        return points
    if points.shape[1] <= _SPARSE_DIRECTIONS:
        return points.toarray()
    from sklearn.decomposition import TruncatedSVD

    return TruncatedSVD(_SPARSE_DIRECTIONS, random_state=0).fit_transform(points)


def _view(points: Array, labels: Array, names: list[str]) -> Chart:
    from sklearn.decomposition import PCA

    if points.shape[1] == 1:
        x, y, axes, caption = points[:, 0], labels, [Axis(names[0]), Axis("cluster", "whole")], "The only feature."
    elif points.shape[1] == 2:
        (x, y), axes, caption = points.T, [Axis(name) for name in names], "Both features, after preprocessing."
    else:
        components = PCA(2, random_state=0)
        x, y = components.fit_transform(points).T
        shares = enumerate(components.explained_variance_ratio_, start=1)
        axes = [Axis(f"component {number} ({share:.0%} of the variance)") for number, share in shares]
        caption = "The two directions of most variance. Clusters that overlap here may be apart in others."
    clusters = {label: f"cluster {label}" for label in np.unique(labels).tolist() if 0 <= label < MOST_SERIES}
    marks = coloured_points(x, y, labels, clusters)
    if labels.min() < 0 and labels.max() < MOST_SERIES:
        marks[0] = replace(marks[0], label="noise")
    return Chart("clusters", "Clusters in two dimensions", caption, [Panel(marks, axes[0], axes[1])])


def _silhouettes(points: Matrix, labels: Array) -> Chart | None:
    from sklearn.metrics import silhouette_samples

    distinct = np.unique(labels)
    if np.count_nonzero(distinct >= 0) < 2 or len(distinct) == len(labels):
        return None
    widths, start = silhouette_samples(points, labels), 0
    marks: list[Mark] = [Rule("y", widths.mean(), "mean")]
    for label in distinct.tolist():
        own, is_named = np.sort(widths[labels == label])[::-1], 0 <= label < MOST_SERIES
        name = f"cluster {label}" if is_named else "noise" if label < 0 else ""
        edges = start + np.arange(len(own) + 1)
        marks.append(Histogram(own, edges, name, label if is_named else None))
        start += len(own) + len(labels) // 100
    panel = Panel(marks, Axis("rows, by cluster", "hidden"), Axis("silhouette"))
    caption = "Near 1 a row is well inside its cluster; below 0 it is nearer to another."
    return Chart("silhouette", "Silhouette of each row", caption, [panel])


def _dendrogram(points: Array, result: RunResult) -> Chart:
    from scipy.cluster.hierarchy import dendrogram, linkage

    is_own = result.best.model == "agglomerative"
    method = result.best.params.get("linkage", "ward") if is_own else "ward"
    distance = result.best.params.get("metric", "euclidean") if is_own else "euclidean"
    distance = {"l1": "cityblock", "manhattan": "cityblock", "l2": "euclidean"}.get(distance, distance)
    tree = dendrogram(linkage(points, method, distance), _LEAVES, "lastp", no_plot=True)
    x, y = (np.pad(tree[part], [(0, 0), (0, 1)], constant_values=np.nan).ravel() for part in ("icoord", "dcoord"))
    caption = f"The last merges by {method} linkage. Long vertical lines part distinct groups."
    if not is_own:
        caption += f" A second opinion, not the work of {result.best.label}."
    panel = Panel([Line(x, y)], Axis("groups of rows", "hidden"), Axis("distance"))
    return Chart("dendrogram", "Dendrogram", caption, [panel])
