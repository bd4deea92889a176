"""`list` and `schema`: the available models, metrics, steps and findings, read from their declarations."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mlrun.config.schema import json_schema
from mlrun.core.errors import UsageError, suggest
from mlrun.core.findings import FINDING_KINDS
from mlrun.core.registry import import_modules
from mlrun.metrics.declaration import METRICS
from mlrun.metrics.measures import TABLES
from mlrun.models.declaration import MODELS
from mlrun.pipeline.declaration import STEPS, SUPERVISED
from mlrun.planning import ENSEMBLES
from mlrun.results.listings import Catalogue, CatalogueEntry


def catalogue(kind: str) -> Catalogue:
    """List the available names of one kind.

    Args:
        kind: `models`, `metrics`, `steps`, `findings`, or the config key of one kind of step, such as `impute`.

    Returns:
        Each name with its summary, its tasks and its options.

    Example:
        print([entry.name for entry in catalogue("metrics").entries])
    """
    kinds: dict[str, Callable[[], list[CatalogueEntry]]] = {
        "models": _models,
        "metrics": _metrics,
        "steps": partial(_steps, *STEPS),
        "findings": _findings,
        **{step: partial(_steps, step) for step in STEPS},
    }
    spelled = kind.casefold().replace("-", "_").replace("preprocessing", "steps")
    known = spelled if spelled in kinds else f"{spelled}s"
    if known not in kinds:
        raise UsageError(f"There is no list of '{kind}'.", hint=suggest(kind, kinds))
    return Catalogue(kind=known, entries=kinds[known]())


def schema() -> dict[str, Any]:
    """The config's JSON Schema, with the catalogue's names for an editor to offer."""
    names = {kind: [entry.name for entry in catalogue(kind).entries] for kind in ("model", "metric", *STEPS)}
    return json_schema(names)


def _models() -> list[CatalogueEntry]:
    simplest_first = sorted(MODELS, key=lambda model: (model.complexity_rank, model.name))
    # Models for several tasks come first, and clustering last.
    by_task = sorted(simplest_first, key=lambda model: (-len(model.tasks), "clustering" in model.tasks))
    entries = [
        CatalogueEntry(
            name=model.name,
            group=" and ".join(model.tasks),
            summary=model.summary,
            tasks=list(model.tasks),
            options=model.options,
        )
        for model in by_task
    ]
    return entries + [
        CatalogueEntry(
            name=ensemble.name,
            group="combined",
            summary=ensemble.summary,
            tasks=list(SUPERVISED),
            options=ensemble.options,
        )
        for ensemble in ENSEMBLES
    ]


def _metrics() -> list[CatalogueEntry]:
    entries = [
        CatalogueEntry(
            name=metric.name,
            group=" and ".join(metric.tasks),
            summary=metric.summary,
            tasks=list(metric.tasks),
            options={name: option.describe() for name, option in metric.options.items()},
            higher_is_better=metric.higher_is_better,
        )
        for metric in METRICS
    ]
    return entries + [
        CatalogueEntry(name=name, group="classification", summary=f"The {name} table.", tasks=["classification"])
        for name in TABLES
    ]


def _steps(*kinds: str) -> list[CatalogueEntry]:
    return [
        CatalogueEntry(
            name=step.name,
            group=kind,
            summary=step.summary,
            tasks=list(step.tasks),
            options={name: option.describe() for name, option in step.options.items()},
        )
        for kind in kinds
        for step in STEPS[kind]
    ]


def _findings() -> list[CatalogueEntry]:
    # Each kind is declared beside the code that reports it.
    import_modules("mlrun")
    kinds = sorted(FINDING_KINDS.values(), key=lambda kind: (kind.level != "warning", kind.code))
    return [
        CatalogueEntry(name=kind.code, group=kind.level, summary=kind.meaning, advice=kind.advice) for kind in kinds
    ]
