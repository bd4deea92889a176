"""The words of a text in any script.

A word is a run of letters and digits with their marks. In a script without spaces each character stands for itself.
"""

import re
import unicodedata
from functools import cache
from itertools import pairwise
from typing import Any

# A longer word is cut to this many characters, since a model stores its vocabulary.
MAX_WORD_LENGTH = 64

# Line_Break=Complex_Context is Unicode's name for Thai, Lao, Khmer, Myanmar and their relatives.
_UNSPACED_LETTER = (
    r"[\p{L}&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}"
    r"\p{Yi}\p{Tibetan}\p{Javanese}\p{Balinese}]]"
)
_SPACED_LETTER = rf"[\w--{_UNSPACED_LETTER}]"
# A lone letter is no word, as in scikit-learn. A Hangul character is a whole syllable, so it is one.
_RUN_OR_WORD = (
    rf"({_UNSPACED_LETTER}[{_UNSPACED_LETTER}\p{{M}}]*)"
    rf"|({_SPACED_LETTER}{{2,{MAX_WORD_LENGTH}}}|\p{{Hangul}}){_SPACED_LETTER}*"
)
# The same rule for ASCII, where the standard library is quicker.
_ASCII_WORD = re.compile(rf"(\w{{2,{MAX_WORD_LENGTH}}})\w*", re.ASCII)
_CHARACTER = r"\P{M}\p{M}*"
_INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
_ATTACHED = rf"[\p{{M}}\p{{Grapheme_Extend}}{_INVISIBLE}]"
# No script puts over eight marks on a letter, and normalising a longer run of them takes quadratic time.
_NOISE = rf"{_INVISIBLE}|{_ATTACHED}(?<={_ATTACHED}{{9}})"


@cache
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern, regex.VERSION1)


def normalize_text(text: str) -> str:
    """The text with composed accents and plain forms of full-width letters, and without invisible characters."""
    return text if text.isascii() else unicodedata.normalize("NFKC", _compiled(_NOISE).sub("", text))


def split_words(text: str, *, character_pairs: bool) -> list[str]:
    """The words of a normalised text, in order.

    Where a script has no spaces these are its characters and, with `character_pairs`, each pair of neighbours too.
    """
    if text.isascii():
        return _ASCII_WORD.findall(text)
    words = []
    for unspaced_run, word in _compiled(_RUN_OR_WORD).findall(text):
        if word:
            words.append(word)
            continue
        characters = _compiled(_CHARACTER).findall(unspaced_run)
        words += characters
        if character_pairs:
            words += map("".join, pairwise(characters))
    return words


def count_unspaced_letters(text: str) -> int:
    """How many letters of the text belong to a script without spaces, such as Chinese, Japanese or Thai."""
    return 0 if text.isascii() else len(_compiled(_UNSPACED_LETTER).findall(text))
