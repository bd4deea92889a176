"""Words in any script."""

import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlrun.core.words import MAX_WORD_LENGTH, normalize_text, split_words


def words(text, character_pairs=True):
    return split_words(normalize_text(text), character_pairs=character_pairs)


@pytest.mark.parametrize(
    "text", ["यह किताब बहुत अच्छी है", "இது நல்ல படம்", "আমি ভালো আছি", "كَتَبَ الوَلَدُ", "שָׁלוֹם עוֹלָם", "안 좋아요"]
)
def test_words_stay_whole_with_their_marks(text):
    assert words(text) == normalize_text(text).split()


@pytest.mark.parametrize(
    ("written", "plain"),
    [("cafe\u0301 nai\u0308ve", "café naïve"), ("ＯＫ５", "OK5"), ("Bahn\u00adhof", "Bahnhof"), ("ｶﾞｽ", "ガス")],
)
def test_other_encodings_of_a_word_give_the_same_terms(written, plain):
    assert words(written) == words(plain)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("新iPhone很好，ok", "新 iPhone 很 好 很好 ok"),
        ("ケーキが", "ケ ー キ が ケー ーキ キが"),
        ("ดีมาก", "ดี ม า ก ดีม มา าก"),
        ("ល្អ", "ល្ អ ល្អ"),
    ],
)
def test_a_script_without_spaces_gives_characters_and_pairs(text, expected):
    assert words(text) == expected.split()


def test_pairs_can_be_left_out():
    assert words("很好 ok", character_pairs=False) == ["很", "好", "ok"]


@settings(derandomize=True, database=None)
@given(st.text(st.characters(codec="ascii"), max_size=MAX_WORD_LENGTH))
def test_ascii_is_split_as_by_scikit_learn_whatever_stands_beside_it(text):
    expected = re.findall(r"\b\w\w+\b", text)
    assert words(text) == expected
    assert words(f"{text} éé") == [*expected, "éé"]


@pytest.mark.parametrize("piece", ["a", "é", "好", "\u0301\u0323", "\u0301\u200d\u0323"])
def test_a_huge_word_gives_short_terms_quickly(piece):
    started = time.process_time()
    assert max(map(len, words("xy" + piece * 200_000))) <= MAX_WORD_LENGTH
    assert time.process_time() - started < 2
