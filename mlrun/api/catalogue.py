"""What is on offer, read from the declarations: the catalogue and the config's schema."""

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
from mlrun.results.catalogue import Catalogue, Entry


def catalogue(kind: str) -> Catalogue:
    """`kind` is models, metrics, steps, findings, or the key of one kind of step such as impute."""
    kinds: dict[str, Callable[[], list[Entry]]] = {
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
    return json_schema(
        {kind: [entry.name for entry in catalogue(kind).entries] for kind in ("model", "metric", *STEPS)}
    )


def _models() -> list[Entry]:
    simplest_first = sorted(MODELS, key=lambda model: (model.complexity_rank, model.name))
    entries = [
        Entry(
            name=model.name,
            group=" and ".join(model.tasks),
            summary=model.summary,
            tasks=list(model.tasks),
            options=model.options,
        )
        for model in sorted(simplest_first, key=lambda model: (-len(model.tasks), "clustering" in model.tasks))
    ]
    return entries + [
        Entry(name=ensemble.name, group="combined", summary=ensemble.summary, tasks=list(SUPERVISED))
        for ensemble in ENSEMBLES
    ]


def _metrics() -> list[Entry]:
    entries = [
        Entry(
            name=metric.name,
            group=" and ".join(metric.tasks),
            summary=metric.summary,
            tasks=list(metric.tasks),
            options={name: f"By default {option.default}." for name, option in metric.options.items()},
            higher_is_better=metric.higher_is_better,
        )
        for metric in METRICS
    ]
    return entries + [
        Entry(name=name, group="classification", summary=f"The {name} table.", tasks=["classification"])
        for name in TABLES
    ]


def _steps(*kinds: str) -> list[Entry]:
    return [
        Entry(
            name=step.name,
            group=kind,
            summary=step.summary,
            tasks=list(step.tasks),
            options={name: option.summary for name, option in step.options.items()},
        )
        for kind in kinds
        for step in STEPS[kind]
    ]


def _findings() -> list[Entry]:
    # Each kind is declared beside the code that raises it.
    import_modules("mlrun")
    kinds = sorted(FINDING_KINDS.values(), key=lambda kind: (kind.level != "warning", kind.code))
    return [Entry(name=kind.code, group=kind.level, summary=kind.meaning, advice=kind.advice) for kind in kinds]
