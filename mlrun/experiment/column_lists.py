"""Several columns named in one go, as in `--keep id,region`. A column's own name may hold a comma too."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mlrun.data.assembly.later import opened_later
from mlrun.data.names import Names
from mlrun.experiment.trust import trusted_predictor
from mlrun.store.finding import RunReference, find_run


def split_columns(written: Iterable[str], columns: Iterable[str]) -> list[str]:
    """Each item is one of `columns`, or else a list with commas. Names that are found come as the data spells them."""
    known, names = Names(columns), []
    for item in written:
        names += [item] if known.get(item) else [part.strip() for part in item.split(",") if part.strip()]
    return list(dict.fromkeys(known.get(name) or name for name in names))


def kept_columns(written: Sequence[str], run: RunReference, file: Path, trust: bool) -> Sequence[str]:
    """Only a comma makes it worth reading the file's header, which is read as the run would read it."""
    if not any("," in item for item in written):
        return written
    with opened_later(file, trusted_predictor(find_run(run), trust).schema, ()) as later:
        return split_columns(written, later.source.names)
