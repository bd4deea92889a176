"""Writes docs/reference/ from the declarations: `python docs/make_reference.py`. A test keeps the pages current."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from mlrun.api.catalogue import catalogue
from mlrun.results.listings import CatalogueEntry

FOLDER = Path(__file__).parent / "reference"

_INTRODUCTIONS = {
    "models": "A model's `params` have its library's names and meanings. The options below go under `options`.",
    "steps": "Write a step as its name, or as a mapping of `name` and its options: `select: {name: anova, k: 20}`.",
    "metrics": "Every score has its natural sign. scikit-learn's names, such as `roc_auc`, are accepted too.",
    "findings": "A finding's code is stable. Under `--strict`, a warning fails the command like a gate.",
}


def _cell(text: str) -> str:
    return text.replace("|", "\\|").replace("<", "&lt;")


def _last_column(entry: CatalogueEntry) -> str:
    options = "<br>".join(f"`{name}`: {_cell(line)}" for name, line in entry.options.items())
    return _cell(entry.advice) if entry.advice else options


def _lines(kind: str) -> Iterator[str]:
    yield f"# {kind.capitalize()}\n\n{_INTRODUCTIONS[kind]}\n`mlrun list {kind}` prints this list."
    entries = catalogue(kind).entries
    groups = list(dict.fromkeys(entry.group for entry in entries))
    ordered = sorted(entries, key=lambda entry: (groups.index(entry.group), entry.name))
    for group, members in itertools.groupby(ordered, key=lambda entry: entry.group):
        yield f"\n## {group}\n\n| name | meaning | {'what to do' if kind == 'findings' else 'options'} |\n|---|---|---|"
        for entry in members:
            direction = {True: " Higher is better.", False: " Lower is better.", None: ""}[entry.higher_is_better]
            yield f"| `{entry.name}` | {_cell(entry.summary)}{direction} | {_last_column(entry)} |"


def pages() -> dict[Path, str]:
    return {FOLDER / f"{kind}.md": "\n".join(_lines(kind)) + "\n" for kind in _INTRODUCTIONS}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
