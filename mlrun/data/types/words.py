"""Types a column of the training file that holds neither numbers nor dates."""

import re
from collections.abc import Set

import numpy as np

from mlrun.core.findings import FindingKind
from mlrun.core.rows import Array
from mlrun.core.wording import listed
from mlrun.data.arrays import is_among, matches
from mlrun.data.types.column import Form
from mlrun.data.types.distinct import Distinct
from mlrun.data.types.guessing import Guess
from mlrun.data.types.levels import is_free_text, is_one_level, level_positions, merged, variant_spellings
from mlrun.data.types.remarks import Remarks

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

_PLACE = re.compile("countr|nation|region|continent|territor", re.IGNORECASE)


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
    if form.type is None and file_gaps:
        is_gap = is_among(cells.values, file_gaps)
        # A file has one way to write a missing value.
        if is_gap.any() and (cells.codes >= 0).all() and not _may_hold_na(name, cells, is_gap):
            remarks.say(name, f"'{cells.first(is_gap)[1]}' read as missing, as it is among the file's numbers")
            cells = cells.without(is_gap)
    if variants := [spellings for spellings in variant_spellings(cells) if is_one_level(spellings)]:
        likewise = ", and others likewise" if len(variants) > 1 else ""
        remarks.say(name, f"{listed(variants[0])} read as one level{likewise}", MERGED_SPELLINGS)
    return merged(cells, variants), Form("categorical")


def _may_hold_na(name: str, cells: Distinct, is_gap: Array) -> bool:
    """NA is Namibia or North America among places, and one more code among codes."""
    are_codes = np.mean(matches(cells.values, r"^[A-Z\d]{2,5}$") | is_gap) > 0.75
    return cells.first(is_gap)[1] == "NA" and bool(are_codes or _PLACE.search(name))
