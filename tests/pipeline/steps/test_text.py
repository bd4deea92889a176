"""Term counts and TF-IDF, against scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from tests.pipeline import tables
from tests.pipeline.tables import DENSE, LINEAR, prepare, trained_on

LINES = ["Free entry, WIN  a prize now", "", "are you free now? are you", "naïve café prize", "the the the win"]


@pytest.mark.parametrize(("name", "reference"), [("counts", CountVectorizer), ("tfidf", TfidfVectorizer)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngram_range": (1, 2), "stop_words": "english"},
        {"analyzer": "char", "ngram_range": (2, 3), "lowercase": False},
        {"min_df": 2, "binary": True},
        {"max_features": 1},
    ],
)
def test_text_equals_scikit_learn(name, reference, options):
    prepared = prepare(tables.texts(LINES), LINEAR, text={"name": name, **options})
    vectoriser = reference(**options).fit(LINES)
    later = ["win the free lottery", "unknown"]
    assert prepared.training[0].names == [f"note:{term}" for term in vectoriser.get_feature_names_out()]
    assert_allclose(prepared.training[0].values.toarray(), vectoriser.transform(LINES).toarray())
    assert_allclose(
        prepared.steps.transform(tables.texts(later)).values.toarray(), vectoriser.transform(later).toarray()
    )


def test_text_is_bounded_for_a_dense_model_and_may_be_empty():
    rng = np.random.default_rng(0)
    rows = tables.texts([" ".join(f"w{word}" for word in rng.integers(3000, size=20)) for _ in range(150)])
    assert trained_on(rows, DENSE).values.shape == (150, 100)
    assert trained_on(rows, replace(DENSE, needs_non_negative=True)).values.shape == (150, 1000)
    assert not trained_on(tables.texts(["", "a", "?"]), DENSE).values.any()


def test_sublinear_weights_of_new_rows_equal_scikit_learn():
    steps = prepare(tables.texts(LINES), LINEAR, text={"name": "tfidf", "sublinear_tf": True}).steps
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(LINES)
    assert_allclose(steps.transform(tables.texts(LINES)).values.toarray(), expected.toarray())


def test_of_equally_frequent_terms_the_first_in_the_alphabet_are_kept():
    words = [f"w{number:03}" for number in range(300)]
    rows = tables.texts([" ".join(reversed(words)), " ".join(words[::2])])
    made = trained_on(rows, LINEAR, text={"name": "counts", "max_features": 20})
    assert made.names == [f"note:{word}" for word in words[:40:2]]


@pytest.mark.parametrize("name", ["counts", "tfidf"])
def test_limits_that_leave_no_term_give_a_column_of_zeros(name):
    prepared = prepare(tables.texts(LINES), LINEAR, text={"name": name, "min_df": 99})
    assert prepared.training[0].values.toarray().tolist() == [[0]] * len(LINES)
    assert prepared.steps.transform(tables.texts(["free prize"])).values.toarray().tolist() == [[0]]


@pytest.mark.parametrize("name", ["counts", "tfidf"])
def test_no_rows_give_an_empty_table(name):
    steps = prepare(tables.texts(LINES), LINEAR, text=name).steps
    assert steps.transform(tables.texts([])).values.shape == (0, len(steps.features))
