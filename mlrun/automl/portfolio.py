"""The models that `auto` tries, best value for time first."""

from dataclasses import dataclass, replace
from typing import Any

from mlrun.automl import costs as seat_costs
from mlrun.config.settings import ModelEntry
from mlrun.models.boosters.sizing import column_share, is_small, leaf_rows
from mlrun.models.declaration import Problem
from mlrun.models.lookup import find_model
from mlrun.models.protocols import rounds_parameter
from mlrun.pipeline.steps.ratios import gains_from_ratios

FIRST_BOOSTER = "lightgbm"
_USUAL_EPOCHS = 50
# A model that stops by itself seldom takes more than this many times its usual length.
_LONGEST_FIT = 3
# Choosing the ratios takes about as long as boosting on this many more columns.
_RATIO_COLUMNS = 30
# A network runs off in a straight line beyond the values that it has seen.
_RAREST_CLIPPED = {"name": "clip", "lower": 0.001, "upper": 0.999}


@dataclass(frozen=True)
class PortfolioMember:
    entry: ModelEntry
    seconds: float
    # The seat whose built-in space `tune` searches when this one earns weight. By default, this one.
    family: str | None = None
    # A seat that is good where this one is. If that has earned little weight, this one waits until the end.
    kin: str | None = None
    # A parameter that its time is proportional to, with the value that `seconds` reckons on.
    length: tuple[str, int] | None = None

    @property
    def label(self) -> str:
        return self.entry.label or self.entry.name

    @property
    def is_booster(self) -> bool:
        return rounds_parameter(find_model(self.entry.name)) is not None

    def scaled(self, factor: float) -> "PortfolioMember":
        return replace(self, seconds=self.seconds * factor)

    def cut_to(self, share: float) -> "PortfolioMember":
        """The seat, bounded to `share` times its usual length if it might run longer."""
        if self.length is None:
            return self
        name, usual = self.length
        if share >= (1 if name in self.entry.params else _LONGEST_FIT):
            return self
        entry = self.entry.model_copy(update={"params": {**self.entry.params, name: round(usual * share)}})
        return replace(self, entry=entry, seconds=self.seconds * min(share, 1))


def portfolio(problem: Problem, tunes: bool) -> list[list[PortfolioMember]]:
    """The seats in waves, each of which runs as one batch."""
    process, booster = seat_costs.process_seconds(problem), seat_costs.booster_seconds(problem)
    has_numbers = any(feature.type == "numeric" for feature in problem.features)
    ratios = {"polynomial": "ratios"} if gains_from_ratios(problem) else {}
    with_ratios = seat_costs.booster_seconds(problem, _RATIO_COLUMNS) if ratios else booster
    trees = 100 if problem.rows < 3000 else 60 if is_small(problem) else 40

    is_large = not is_small(problem)
    quicker = {"learning_rate": 0.15} if is_large else {}
    shallow = {"num_leaves": 6, "colsample_bytree": column_share(problem, 0.5), "subsample": 0.8, **quicker}
    random = {"extra_trees": True, "num_leaves": 96 if is_large else 32, "reg_lambda": 0.3, "learning_rate": 0.08}
    random |= {"min_child_samples": max(2, leaf_rows(problem) // 4), **quicker}

    def process_variation(suffix: str, **settings: Any) -> PortfolioMember:
        entry = _entry("gaussian_process", suffix, **settings)
        return PortfolioMember(entry, process, family="gaussian_process", kin="gaussian_process")

    with_derived = [PortfolioMember(_entry("lightgbm", "ratios", preprocessing=ratios), with_ratios)] if ratios else []
    network = PortfolioMember(
        _entry("mlp", preprocessing={"outliers": _RAREST_CLIPPED}),
        seat_costs.network_seconds(problem),
        kin="gaussian_process",
        length=("max_iter", _USUAL_EPOCHS),
    )
    # For classes the library's own share of the columns is already small.
    columns = {} if problem.task.is_classification else {"max_features": column_share(problem, 0.8)}
    forest = PortfolioMember(
        _entry("extra_trees", params={"n_estimators": trees, **columns}),
        trees * seat_costs.tree_seconds(problem),
        length=("n_estimators", trees),
    )
    randomised = PortfolioMember(
        # Its penalty is meant for weights of mean 1, unlike one that a user writes.
        _entry("lightgbm", "random", params=random, options={"rescale": True}, preprocessing=ratios),
        with_ratios,
        family="lightgbm_ratios" if ratios else "lightgbm",
    )
    reshaped = [process_variation("power", preprocessing={"transform": "power"})] if has_numbers else []
    if not problem.task.is_classification:
        reshaped.insert(0, process_variation("log", preprocessing={"target_transform": "log"}))
    waves = [
        [
            PortfolioMember(
                _entry("logistic" if problem.task.is_classification else "ridge"), seat_costs.linear_seconds(problem)
            ),
            # The first booster is never left out: under a time limit it takes only the rounds that fit in.
            PortfolioMember(_entry(FIRST_BOOSTER), 0),
            PortfolioMember(_entry("gaussian_process"), process),
        ],
        [*with_derived, network] if is_large else [randomised, forest],
        [PortfolioMember(_entry("catboost"), 3 * booster), forest if is_large else network],
        [
            process_variation("unmixed", params={"mixing": 0.0, "noise_factor": 0.5}),
            PortfolioMember(_entry("lightgbm", "shallow", params=shallow), booster, family="lightgbm"),
        ],
    ]
    return [*waves, [*([randomised] if is_large else with_derived), *reshaped]] if tunes else waves


def _entry(name: str, suffix: str = "", **settings: Any) -> ModelEntry:
    return ModelEntry.model_validate({"name": name, **({"label": f"{name}_{suffix}"} if suffix else {}), **settings})
