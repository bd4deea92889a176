"""Free text as counts or TF-IDF weights of words or characters, by scikit-learn's vectorizers.

A model stores the vocabulary and the weights as plain data. The vectorizer is rebuilt from them.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mlrun.core.options import FLAG, SHARE, Option, Values, between, one_of, rising_pair, whole
from mlrun.core.rows import Array, Feature, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.core.words import normalize_text, split_words
from mlrun.pipeline.declaration import STEPS, Step, StepContext, StepResult, step

STEPS["text"].add(Step("auto", "tfidf; counts for a model of counts such as multinomial Bayes."))

_LENGTH = whole(1, 8)
_WORDS = Values("a list of words", lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value))
_OPTIONS = {
    "ngram_range": Option(
        (1, 1), "The shortest and longest run of words; 2 means [1, 2].", rising_pair(_LENGTH) | _LENGTH, ("ngrams",)
    ),
    "max_features": Option(None, "Keep only this many of the commonest terms.", whole(1)),
    "min_df": Option(1, "Leave out terms in fewer rows than this number or share.", whole(1) | SHARE),
    "max_df": Option(1.0, "Leave out terms in more than this share of the rows.", between(0, 1)),
    "analyzer": Option(
        "word",
        "Count runs of words or of characters. In a script without spaces, `word` counts characters and their pairs.",
        one_of("word", "char"),
    ),
    "lowercase": Option(True, "Ignore case.", FLAG),
    "stop_words": Option(None, "Words to leave out.", one_of("english") | _WORDS),
    "binary": Option(False, "Count a term once in each row.", FLAG),
}


@stored("step.term_reader")
@dataclass(frozen=True)
class TermSettings:
    """How a text is split into terms."""

    shortest: int
    longest: int
    characters: bool
    lowercase: bool
    stop_words: tuple[str, ...]
    # False in models of run format 1, which keep scikit-learn's own rule for words.
    any_script: bool

    def vectorizer_arguments(self) -> dict[str, Any]:
        """These settings as keywords of scikit-learn's vectorizers."""
        arguments: dict[str, Any] = {
            "analyzer": "char" if self.characters else "word",
            "ngram_range": (self.shortest, self.longest),
            "lowercase": self.lowercase,
            "stop_words": None if self.characters else list(self.stop_words),
            "dtype": np.float64,
        }
        if self.any_script:
            arguments["preprocessor"] = self._normalize
        if self.any_script and not self.characters:
            # Longer runs hold the pairs of characters already.
            arguments["tokenizer"] = partial(split_words, character_pairs=self.longest == 1)
            arguments["token_pattern"] = None
        return arguments

    def _normalize(self, text: str) -> str:
        normalized = normalize_text(text)
        return normalized.lower() if self.lowercase else normalized


@stored("step.terms")
@dataclass(frozen=True, eq=False)
class TermVectorizer:
    """Turns one text column into a sparse matrix with a column for each term of the vocabulary."""

    reader: TermSettings
    vocabulary: tuple[str, ...]
    binary: bool
    # For TF-IDF only.
    idf: Array | None = None
    sublinear: bool = False

    @cached_property
    def _vectorizer(self) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

        arguments = {**self.reader.vectorizer_arguments(), "vocabulary": self.vocabulary, "binary": self.binary}
        if self.idf is None:
            return CountVectorizer(**arguments)
        vectorizer = TfidfVectorizer(**arguments, sublinear_tf=self.sublinear)
        vectorizer.idf_ = self.idf
        return vectorizer

    def apply(self, rows: Rows) -> Matrix:
        from scipy.sparse import csr_matrix

        (texts,) = rows.text.values()
        if not len(texts):
            # The TF-IDF vectorizer refuses an empty batch.
            return csr_matrix((0, len(self.vocabulary)))
        return csr_matrix(self._vectorizer.transform(texts))


def _make_settings(
    ngram_range: Any, analyzer: str, lowercase: bool, stop_words: str | list[str] | None
) -> TermSettings:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    shortest, longest = (1, ngram_range) if isinstance(ngram_range, int) else ngram_range
    if stop_words == "english":
        stop_words = sorted(ENGLISH_STOP_WORDS)
    left_out = tuple(map(normalize_text, stop_words or ()))
    return TermSettings(shortest, longest, analyzer == "char", lowercase, left_out, any_script=True)


def _count_terms(texts: Array, settings: TermSettings) -> tuple[Array, Matrix]:
    """Every term in the texts, sorted, and how often each text has it."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(**settings.vectorizer_arguments())
    split_into_terms = vectorizer.build_analyzer()
    # The vectorizer refuses texts without any term, which a fold may well have.
    if not any(map(split_into_terms, texts)):
        return np.array([], dtype=object), csr_matrix((len(texts), 0))
    term_counts = csr_matrix(vectorizer.fit_transform(texts))
    return vectorizer.get_feature_names_out(), term_counts


def _choose_terms(term_counts: Matrix, max_features: int | None, min_df: float, max_df: float) -> Array:
    """The positions of the terms to keep, ascending.

    The vectorizer's own limits would not do: it breaks ties by an unstable sort, and raises when no term is left.
    """
    n_rows = term_counts.shape[0]
    min_rows = min_df * n_rows if min_df < 1 else min_df
    rows_with_term = term_counts.getnnz(axis=0)
    kept = np.flatnonzero((rows_with_term >= min_rows) & (rows_with_term <= max_df * n_rows))
    totals = np.asarray(term_counts.sum(axis=0)).ravel()
    most_frequent = np.argsort(-totals[kept], kind="stable")[:max_features]
    return np.sort(kept[most_frequent])


def _fit_counts(
    rows: Rows, max_features: int | None, min_df: float, max_df: float, binary: bool, **splitting: Any
) -> tuple[TermVectorizer, tuple[Feature, ...], Matrix]:
    """The fitted counter, its features, and the training rows' counts."""
    from scipy.sparse import csr_matrix

    ((name, texts),) = rows.text.items()
    settings = _make_settings(**splitting)
    terms, term_counts = _count_terms(texts, settings)
    kept = _choose_terms(term_counts, max_features, min_df, max_df)
    if len(kept):
        vocabulary = tuple(terms[kept])
        term_counts = term_counts[:, kept].sorted_indices()
    else:
        # The table needs a column. No text holds the empty term, so this one is all zeros.
        vocabulary = ("",)
        term_counts = csr_matrix((len(texts), 1))
    if binary:
        term_counts = term_counts.sign()
    features = tuple(Feature(f"{name}:{term}", derived_from=(name,)) for term in vocabulary)
    return TermVectorizer(settings, vocabulary, binary), features, term_counts


@step("text", "counts", "How often each term occurs.", options=_OPTIONS)
def counts(rows: Rows, context: StepContext, **options: Any) -> StepResult:
    """Fit the vocabulary of one text column."""
    return StepResult(*_fit_counts(rows, **options))


@step(
    "text",
    "tfidf",
    "Counts weighted towards rare terms, each row at length 1.",
    options={**_OPTIONS, "sublinear_tf": Option(False, "Use 1 + log(count) for the count.", FLAG)},
)
def tfidf(rows: Rows, context: StepContext, sublinear_tf: bool, **options: Any) -> StepResult:
    """Fit the vocabulary of one text column, and each term's inverse document frequency."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import TfidfTransformer

    counter, features, term_counts = _fit_counts(rows, **options)
    transformer = TfidfTransformer(sublinear_tf=sublinear_tf)
    weights = csr_matrix(transformer.fit_transform(term_counts))
    return StepResult(replace(counter, idf=transformer.idf_, sublinear=sublinear_tf), features, weights)
