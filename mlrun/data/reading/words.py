"""Types a column of the training file that holds neither numbers nor dates."""

from collections.abc import Set

from mlrun.core.findings import FindingKind
from mlrun.data.arrays import is_among, matches
from mlrun.data.cells.distinct import Distinct
from mlrun.data.cells.levels import is_free_text, is_one_level, level_positions, merged, variant_spellings
from mlrun.data.cells.missing import DOUBTFUL
from mlrun.data.column import Form
from mlrun.data.names import listed
from mlrun.data.reading.guessing import Guess
from mlrun.data.reading.remarks import Remarks

DIGITS_AS_CATEGORY = FindingKind(
    "digits-as-category",
    "info",
    "A column that is largely numbers or dates was read as a category, because some values are neither.",
    "To read it otherwise, set its type under data.types, and list any words for 'missing' in data.missing.",
)
MERGED_SPELLINGS = FindingKind(
    "merged-spellings",
    "info",
    "Values that differ only in case or spacing, or as 2 and 2.0 do, were read as one level.",
    "To keep them apart, list the column's levels under data.types.",
)


def type_words(name: str, form: Form, guess: Guess, file_gaps: Set[str], remarks: Remarks) -> tuple[Distinct, Form]:
    """`file_gaps` are the spellings of missing among the file's numbers."""
    cells = guess.cells
    if form.ordered_levels:
        is_unlisted = level_positions(cells.values, form.ordered_levels) == len(form.ordered_levels)
        if is_unlisted.any():
            hint = f"Add it to data.types.{name}, or to data.missing."
            raise remarks.fault(name, cells, is_unlisted, "is not among the levels listed for it", hint)
        return cells, Form("categorical", form.ordered_levels)
    if form.type == "text" or (form.type is None and is_free_text(cells)):
        return cells, Form("text")

    if guess.despite:
        remarks.say(name, f"read as a category, because {guess.despite}", DIGITS_AS_CATEGORY)
    if form.type is None and (spellings := file_gaps & DOUBTFUL):
        is_gap = is_among(cells.values, spellings)
        # A file has one way to write a missing value. Among codes such as EU and US, NA is one more.
        if is_gap.any() and (cells.codes >= 0).all() and not _are_codes(cells.without(is_gap)):
            remarks.say(name, f"'{cells.first(is_gap)[1]}' read as missing, as it is among the file's numbers")
            cells = cells.without(is_gap)
    if variants := [spellings for spellings in variant_spellings(cells) if is_one_level(spellings)]:
        likewise = ", and others likewise" if len(variants) > 1 else ""
        remarks.say(name, f"{listed(variants[0])} read as one level{likewise}", MERGED_SPELLINGS)
    return merged(cells, variants), Form("categorical")


def _are_codes(cells: Distinct) -> bool:
    return bool(matches(cells.values, r"^[A-Z\d]{2,5}$").sum() > len(cells) / 2)
