"""Free text as counts of words or characters."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Feature, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, Learned, Step, StepContext, step
from mlrun.pipeline.options import FLAG, SHARE, Option, Values, between, one_of, rising_pair, whole

STEPS["text"].add(Step("auto", "tfidf; counts for a model of counts such as multinomial Bayes."))

_WORD = re.compile(r"\w\w+")
_SPACES = re.compile(r"\s\s+")
_LENGTH = whole(1, 8)
_WORDS = Values("a list of words", lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value))
_OPTIONS = {
    "ngram_range": Option(
        (1, 1), "The shortest and longest run of words; 2 means [1, 2].", rising_pair(_LENGTH) | _LENGTH, ("ngrams",)
    ),
    "max_features": Option(None, "Keep only this many of the commonest terms.", whole(1)),
    "min_df": Option(1, "Leave out terms in fewer rows than this number or share.", whole(1) | SHARE),
    "max_df": Option(1.0, "Leave out terms in more than this share of the rows.", between(0, 1)),
    "analyzer": Option("word", "Count runs of words or of characters.", one_of("word", "char")),
    "lowercase": Option(True, "Ignore case.", FLAG),
    "stop_words": Option(None, "Words to leave out.", one_of("english") | _WORDS),
    "binary": Option(False, "Count a term once in each row.", FLAG),
}


@stored("step.term_reader")
@dataclass(frozen=True)
class TermReader:
    """Splits text as scikit-learn's vectorisers do."""

    shortest: int
    longest: int
    characters: bool
    lowercase: bool
    stop_words: tuple[str, ...]

    def read(self, texts: Iterable[str]) -> list[tuple[str, ...]]:
        if self.lowercase:
            texts = map(str.lower, texts)
        if self.characters:
            return [self._runs(_SPACES.sub(" ", text), "") for text in texts]
        # The garbage collector stops tracking tuples of text, but would walk lists again and again.
        documents = list(map(tuple, map(_WORD.findall, texts)))
        if ignored := set(self.stop_words):
            documents = [tuple(word for word in words if word not in ignored) for words in documents]
        return documents if self.longest == 1 else [self._runs(words, " ") for words in documents]

    def _runs(self, units: Sequence[str], glue: str) -> tuple[str, ...]:
        lengths = range(self.shortest, self.longest + 1)
        runs = (zip(*(units[start:] for start in range(length)), strict=False) for length in lengths)
        return tuple(map(glue.join, chain.from_iterable(runs)))


@stored("step.terms")
@dataclass(frozen=True, eq=False)
class Terms:
    reader: TermReader
    vocabulary: tuple[str, ...]
    binary: bool
    # For tf-idf only.
    idf: Array | None = None
    sublinear: bool = False

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.vocabulary)}

    def apply(self, rows: Rows) -> Matrix:
        (texts,) = rows.text.values()
        return self.weigh(self.count(self.reader.read(texts)))

    def count(self, documents: list[tuple[str, ...]]) -> Matrix:
        from scipy.sparse import csr_matrix

        places = np.fromiter(map(self._places.get, chain.from_iterable(documents), repeat(-1)), dtype=np.int32)
        row_numbers = np.repeat(np.arange(len(documents), dtype=np.int32), list(map(len, documents)))
        known = places >= 0
        shape = (len(documents), len(self.vocabulary))
        counts = csr_matrix((np.ones(known.sum()), (row_numbers[known], places[known])), shape=shape)
        return counts.sign() if self.binary else counts

    def weigh(self, counts: Matrix) -> Matrix:
        """Turns the counts, in place, into tf-idf rows of length 1."""
        if self.idf is not None:
            counts.data = (1 + np.log(counts.data) if self.sublinear else counts.data) * self.idf[counts.indices]
            row_numbers = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
            counts.data /= np.sqrt(np.bincount(row_numbers, counts.data**2))[row_numbers]
        return counts


def _reader(ngram_range: Any, analyzer: str, lowercase: bool, stop_words: str | list[str] | None) -> TermReader:
    shortest, longest = (1, ngram_range) if isinstance(ngram_range, int) else ngram_range
    if stop_words == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        stop_words = sorted(ENGLISH_STOP_WORDS)
    return TermReader(shortest, longest, analyzer == "char", lowercase, tuple(stop_words or ()))


def _vocabulary(
    documents: list[tuple[str, ...]], max_features: int | None, min_df: float, max_df: float
) -> tuple[str, ...]:
    fewest = min_df * len(documents) if min_df < 1 else min_df
    most = max_df * len(documents)
    spread = Counter(chain.from_iterable(map(set, documents)))
    terms = sorted(term for term, rows in spread.items() if fewest <= rows <= most)
    if max_features is not None and len(terms) > max_features:
        totals = Counter(chain.from_iterable(documents))
        terms = sorted(sorted(terms, key=totals.__getitem__, reverse=True)[:max_features])
    # Text without a single term gives one column of zeros: no text is ever read as the empty term.
    return tuple(terms) or ("",)


def _count_terms(
    rows: Rows, max_features: int | None, min_df: float, max_df: float, binary: bool, **reading: Any
) -> tuple[Terms, tuple[Feature, ...], Matrix]:
    ((name, texts),) = rows.text.items()
    reader = _reader(**reading)
    documents = reader.read(texts)
    terms = Terms(reader, _vocabulary(documents, max_features, min_df, max_df), binary)
    features = tuple(Feature(f"{name}:{term}", derived_from=(name,)) for term in terms.vocabulary)
    return terms, features, terms.count(documents)


@step("text", "counts", "How often each term occurs.", options=_OPTIONS)
def counts(rows: Rows, context: StepContext, **options: Any) -> Learned:
    return Learned(*_count_terms(rows, **options))


@step(
    "text",
    "tfidf",
    "Counts weighted towards rare terms, each row at length 1.",
    options={**_OPTIONS, "sublinear_tf": Option(False, "Use 1 + log(count) for the count.", FLAG)},
)
def tfidf(rows: Rows, context: StepContext, sublinear_tf: bool, **options: Any) -> Learned:
    terms, features, counted = _count_terms(rows, **options)
    spread = np.bincount(counted.indices, minlength=len(features))
    terms = replace(terms, idf=np.log((1 + len(rows)) / (1 + spread)) + 1, sublinear=sublinear_tf)
    return Learned(terms, features, terms.weigh(counted))
