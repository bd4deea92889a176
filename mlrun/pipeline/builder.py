"""Builds the recipe for one model from the configured steps and what that model can take."""

from collections.abc import Sequence
from dataclasses import replace

from mlrun.config.settings import Preprocessing
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError, under_key
from mlrun.core.findings import FindingKind
from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.core.wording import first_few
from mlrun.pipeline.auto import Needs, Policy
from mlrun.pipeline.branches import BranchPlanner
from mlrun.pipeline.choices import Choices, Chosen
from mlrun.pipeline.data_profile import ColumnProfile, outline_of
from mlrun.pipeline.declaration import PlanContext
from mlrun.pipeline.fixed_steps import densify
from mlrun.pipeline.recipe import Recipe
from mlrun.pipeline.size import check_size
from mlrun.pipeline.sparsity import is_sparse
from mlrun.pipeline.stages import Stage

DROPPED_COLUMNS = FindingKind(
    "dropped-columns",
    "info",
    "impute: drop_columns left out the columns with too many missing values.",
    "Raise its threshold, or use another imputer, to keep them.",
)
WEIGHTS_NOT_FITTED = FindingKind(
    "weights-not-fitted",
    "warning",
    "The model cannot take row weights, so it is fitted with all rows equal. The scores are still weighted.",
    "To weight the fit too, use a model that takes weights, such as a linear one, a forest or a booster.",
)


def build_recipe(
    settings: Preprocessing, capabilities: Capabilities, rows: Rows, task: Task, model_name: str
) -> Recipe:
    """`rows` are the development rows. They are read for their outline only; nothing fitted comes from them."""
    outline = outline_of(rows)
    choices = Choices(settings, outline)
    active = {kind: chosen for kind, chosen in choices.table.items() if chosen.step.fit}
    table = [active[kind] for kind in ("polynomial", "select", "reduce") if kind in active]
    balance, target = active.get("balance"), active.get("target_transform")
    later = [*table, balance] if balance else table

    site = PlanContext(outline, task, model_name, capabilities)
    site = replace(site, sparse=is_sparse(choices, table, site))
    policy = Policy(choices, _needs(later, site), site)
    dropped = [column.name for column in outline.columns if policy.is_dropped(column)]
    columns = [column for column in outline.columns if not policy.is_dropped(column)]
    if not columns:
        raise ConfigError("No feature is left.", key="preprocessing.impute", hint="Use impute: auto to keep them.")
    required = [column for column in columns if policy.is_required(column)]

    planner = BranchPlanner(policy)
    branches = planner.plan(columns)
    site = replace(site, width=sum(branch.width for branch in branches))
    stages, site = _table_stages(table, site, planner.numbers)

    findings = []
    if dropped:
        findings.append(DROPPED_COLUMNS(f"Left out for their missing values: {first_few(dropped, 10)}."))
    if rows.weight is not None and not capabilities.weights:
        findings.append(
            WEIGHTS_NOT_FITTED(f"{model_name} takes no row weights, so data.weight does not reach its fit.")
        )
    uses = {"impute: drop_columns": dropped, "impute: drop_rows": [column.name for column in required], **planner.uses}
    description = [f"{label} on {first_few(dict.fromkeys(names), 3)}" for label, names in uses.items() if names]
    return Recipe(
        branches=tuple(branches),
        table=tuple(stages),
        target=target.stage(site) if target else None,
        balance=balance.stage(site) if balance else None,
        required=tuple(column.position for column in required),
        resamples=bool(required) or (balance is not None and balance.name != "weights"),
        selects_unscaled=choices.table["select"].step.reads_units and choices.table["scale"].name == "auto",
        description=(*description, *(chosen.label for chosen in (*later, target) if chosen)),
        findings=tuple(findings),
    )


def _needs(later: Sequence[Chosen], site: PlanContext) -> Needs:
    model = site.capabilities

    def asker(by_model: bool, need: str) -> str:
        steps = (chosen.label for chosen in later if getattr(chosen.step, need))
        return site.model_name if by_model else next(steps, "")

    # Libraries disagree on what gaps and category codes mean in a sparse matrix, so it holds neither.
    sparse = "a sparse table" if site.sparse else ""
    # Raw powers differ by so many orders of magnitude that even least squares loses the higher ones.
    has_powers = not model.tree and any(chosen.kind == "polynomial" for chosen in later)
    # On a sparse table least squares is solved by iteration, which loses a column in small units.
    iterates = model.needs_full_rank and site.sparse
    return Needs(
        complete=asker(not model.missing, "needs_complete") or sparse,
        numeric=asker(not model.category_levels, "needs_numeric") or sparse,
        scaling=asker(model.needs_scaling or has_powers or iterates, "needs_scaling"),
        non_negative=asker(model.needs_non_negative, "needs_non_negative"),
    )


def _table_stages(
    table: Sequence[Chosen], site: PlanContext, numbers: Sequence[ColumnProfile]
) -> tuple[list[Stage], PlanContext]:
    stages = []
    for chosen in table:
        if site.capabilities.needs_non_negative and chosen.lowest(0.0) < 0:
            raise ConfigError(
                f"{chosen.label} gives negative values, and {site.model_name} cannot take them.",
                key=chosen.key,
                hint="Use select: chi2 to get fewer columns, or another model.",
            )
        stage = chosen.stage(site, numbers)
        stages.append(stage)
        if chosen.step.width:
            site = replace(site, width=chosen.step.width(stage.arguments, site.width))
    if site.sparse and not site.capabilities.sparse:
        with under_key(table[-1].key):
            check_size(table[-1].label, site.outline.rows, site.width, "Keep fewer columns.")
        stages.append(Stage("densify", densify))
    return stages, site
