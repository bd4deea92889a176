"""The models that `auto` tries, best value for time first, with rough costs by which it leaves some out.

Costs are seconds on one ordinary core for five folds. They follow from the table's shape alone, never from a clock,
so that `fit` tries the same models on any machine.
"""

from dataclasses import dataclass, replace

from mlrun.config.settings import Choice, ModelEntry, Preprocessing
from mlrun.models.boosters.sizing import column_count, column_share, leaf_rows
from mlrun.models.declaration import MODELS, Params, Problem

_LARGE_ROWS = 10_000
_USUAL_EPOCHS = 50
# A model that stops by itself seldom takes more than this many times its usual length.
_LONGEST_FIT = 3


@dataclass(frozen=True)
class Seat:
    entry: ModelEntry
    seconds: float
    # Whether `tune` goes on to search this model's built-in space.
    is_searched: bool = False
    # A parameter that its time is proportional to, with the value that `seconds` reckons on.
    length: tuple[str, int] | None = None

    @property
    def label(self) -> str:
        return self.entry.label or self.entry.name

    @property
    def is_booster(self) -> bool:
        return MODELS.get(self.entry.name).rounds_parameter is not None

    def cut_to(self, share: float) -> "Seat":
        """The seat, bounded to `share` times its usual length if it might run longer."""
        if self.length is None:
            return self
        name, usual = self.length
        if share >= (1 if name in self.entry.params else _LONGEST_FIT):
            return self
        entry = self.entry.model_copy(update={"params": {**self.entry.params, name: round(usual * share)}})
        return replace(self, entry=entry, seconds=self.seconds * min(share, 1))


def portfolio(problem: Problem) -> list[list[Seat]]:
    """The seats in waves, each of which runs as one batch."""
    linear = "logistic" if problem.task.is_classification else "ridge"
    trees = 100 if problem.rows < 3000 else 60 if problem.rows < _LARGE_ROWS else 40
    is_large = problem.rows > _LARGE_ROWS
    shallow = {"num_leaves": 6, "colsample_bytree": column_share(problem, 0.5), "subsample": 0.8}
    random = {"extra_trees": True, "num_leaves": 96 if is_large else 48, "reg_lambda": 0.3}
    random |= {"colsample_bytree": column_share(problem, 1.5), "min_child_samples": max(2, leaf_rows(problem) // 5)}
    quicker = {"learning_rate": 0.15} if is_large else {}

    def seat(name: str, seconds: float, length: tuple[str, int] | None = None, **params: int) -> Seat:
        return Seat(ModelEntry(name=name, params=params), seconds, is_searched=True, length=length)

    def variation(name: str, suffix: str, seconds: float, **settings: Params | Preprocessing) -> Seat:
        return Seat(ModelEntry.model_validate({"name": name, "label": f"{name}_{suffix}", **settings}), seconds)

    booster, ranks = _booster_seconds(problem), Preprocessing(transform=Choice(name="quantile"))
    has_numbers = any(feature.type == "numeric" for feature in problem.features)
    on_ranks = [
        variation(linear, "quantile", 1.5 * _linear_seconds(problem), preprocessing=ranks),
        variation("mlp", "quantile", 2.5 * _network_seconds(problem), preprocessing=ranks),
    ]
    return [
        # The first booster is never left out: under a time limit it takes only the rounds that fit in.
        [seat(linear, _linear_seconds(problem)), seat("lightgbm", 0)],
        [
            seat("mlp", _network_seconds(problem), ("max_iter", _USUAL_EPOCHS)),
            seat("extra_trees", trees * _tree_seconds(problem), ("n_estimators", trees), n_estimators=trees),
        ],
        [seat("catboost", 2 * booster), variation("lightgbm", "shallow", booster, params=shallow | quicker)],
        [variation("lightgbm", "random", booster, params=random | quicker), *on_ranks * has_numbers],
    ]


def _outputs(problem: Problem) -> int:
    return len(problem.task.classes) if problem.task.kind == "multiclass" else 1


def _width(problem: Problem) -> int:
    """The columns after one-hot encoding."""
    return column_count(problem) + sum(min(len(feature.levels), 30) for feature in problem.features)


def _booster_seconds(problem: Problem) -> float:
    return problem.rows * (1.5e-4 + 6e-6 * column_count(problem) ** 0.9) * _outputs(problem)


def _linear_seconds(problem: Problem) -> float:
    coefficients = 0 if problem.text_columns else min(_width(problem) * _outputs(problem), 1000)
    return 5e-6 * problem.rows * (1 + coefficients**2 / (5000 if problem.task.is_classification else 50_000))


def _network_seconds(problem: Problem) -> float:
    return 4e-4 * problem.rows * (1 + _width(problem) / 600) * (2.2 if _outputs(problem) > 10 else 1)


def _tree_seconds(problem: Problem) -> float:
    if problem.task.is_classification:
        return problem.rows * (1.2e-6 + 2.2e-7 * _width(problem) ** 0.5 + 5e-8 * _outputs(problem))
    return problem.rows * (2e-6 + 1e-6 * _width(problem) ** 0.5)
