"""Reads the sparse text format of LIBSVM and SVMlight through scikit-learn."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from mlrun.core.errors import DataError
from mlrun.core.rows import Array
from mlrun.data.io.source import Batch, FileDialect, Source
from mlrun.data.io.text_file import open_bytes

_NUMBER = rb"[-+]?+(?:[\d.]++(?:e[-+]?+\d++)?+|nan|inf)"
_ROW = re.compile(rb"%s(?:\s++(?:qid|\d++):%s)*+" % (_NUMBER, _NUMBER), re.IGNORECASE)
_SEVERAL_LABELS = re.compile(rb"\d++(?:,\d++)++\s++\d++:")
_SAMPLE_BYTES = 1 << 16
_LABEL = "0"
# The label has the name of the index 0, which only some files use.
_INDEX_ZERO = "0.1"
# The table is held with its zeros, so a large one that is nearly all zeros is refused.
_MAX_CELLS_PER_VALUE = 100
_SMALL_TABLE_CELLS = 100_000_000
_HINT = "Each line needs one label, then index:value pairs with rising indices, such as: 1 3:0.5 7:2"


def looks_like_libsvm(path: Path) -> bool:
    """Whether the first lines are all a number and `index:value` pairs."""
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        # The last pair may be cut in two.
        sample = sample.rpartition(b" ")[0]
    rows = [row for line in sample.splitlines() if (row := _without_comment(line))]
    if any(map(_SEVERAL_LABELS.match, rows)):
        # A multilabel file is recognised so that it is refused as one. Its rows have any number of labels.
        rows = [re.sub(rb"^(?:[\d,]++(?!:))?", b"0 ", row, count=1).strip() for row in rows]
    return all(map(_ROW.fullmatch, rows)) and any(b":" in row for row in rows)


class LibsvmSource(Source):
    """A libsvm file, held in memory. The label is the column `0`, and each other column is named by its index."""

    def __init__(self, path: Path, dialect: FileDialect) -> None:
        from scipy.sparse import csr_array
        from sklearn.datasets import load_svmlight_file

        try:
            with open_bytes(path) as stream:
                matrix, labels, queries = load_svmlight_file(stream, zero_based=True, query_id=True)
        except (ValueError, OverflowError) as error:
            raise _fault_error(path, error) from error
        # An index that only the training file has is 0 in every row.
        known = [int(name) for name in dialect.names if name.isdecimal() and name != _LABEL]
        known += [0] * (_INDEX_ZERO in dialect.names)
        if known and _is_shifted(matrix.indices, known):
            problem = "The indices seem to count from 0, but in training they counted from 1."
            raise DataError(problem, hint="Write the file with the indices of training.", where=path.name)
        indices = np.union1d(matrix.indices, np.array(known, int))
        # The matrix is narrowed to the indices that occur, since the largest may be in the billions.
        positions = np.searchsorted(indices, matrix.indices)
        self._matrix = csr_array((matrix.data, positions, matrix.indptr), shape=(len(labels), len(indices)))
        self._leading = {_LABEL: labels} | ({"qid": queries} if len(queries) == len(labels) > 0 else {})
        self.expected_rows = len(labels)
        names = [str(index) if index else _INDEX_ZERO for index in indices.tolist()]
        super().__init__(path.name, [*self._leading, *names])
        if "qid" in self._leading:
            self.declared_types["qid"] = "categorical"
        cells = len(labels) * len(indices)
        if not dialect.names and cells > max(_MAX_CELLS_PER_VALUE * matrix.nnz, _SMALL_TABLE_CELLS):
            problem = f"{len(labels):,} rows of {len(indices):,} features are too many to hold with their zeros."
            raise DataError(problem, hint="Keep fewer features or fewer rows.", where=self.label)

    def batches(self) -> Iterator[Batch]:
        for start in range(0, self.expected_rows, self.batch_rows):
            rows = slice(start, start + self.batch_rows)
            leading = [column[rows] for column in self._leading.values()]
            yield [pa.array(column) for column in (*leading, *self._matrix[rows].toarray(order="F").T)]


def _is_shifted(indices: Array, known: list[int]) -> bool:
    """Whether a later file has the index 0, which training lacked, and stops just short of training's last."""
    return 0 in indices and 0 not in known and indices.max() == max(known) - 1


def _without_comment(line: bytes) -> bytes:
    return line.partition(b"#")[0].strip()


def _fault_error(path: Path, error: Exception) -> DataError:
    """The error for the first malformed line, whose place scikit-learn does not tell."""
    problem = f"This is not valid libsvm ({error})."
    with open_bytes(path) as stream:
        for number, row in enumerate(map(_without_comment, stream), 1):
            indices = [int(index) for index in re.findall(rb"\s(\d{1,18}):", row)]
            if row and not (_ROW.fullmatch(row) and indices == sorted(set(indices))):
                if _SEVERAL_LABELS.match(row):
                    problem = "This is not valid libsvm for mlrun, which predicts one label. This row has several."
                return DataError(problem, hint=_HINT, where=f"{path.name}, line {number}")
    return DataError(problem, hint=_HINT, where=path.name)
