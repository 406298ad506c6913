"""What the classifiers of raw tables share: reading later rows, answering in pieces, explaining."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags

from timedlearn._checks import check_fitted, check_names
from timedlearn._runtime import thread_count
from timedlearn._table.cells import ALL, NOTE, Cells
from timedlearn._table.explanation import MOST_BACKGROUND, shapley_values
from timedlearn._table.matching import WidthError
from timedlearn._table.schema import Schema, Table

#: The checks of scikit-learn's that a model with `TableModelMixin` fails, and why.
EXPECTED_FAILED_CHECKS = {
    "check_dataframe_column_names_consistency": "Columns are found by name: they may come in any "
    "order, and others are passed over.",
}

_PIECE_CELLS, _PIECE_TEXTS, _SPARSE_WIDTH = 2**22, 2**10, 2**12
_FEW_ROWS, _FEW_CELLS = 64, 400  # are answered sooner than threads wake, or than arrays are made


class Predictor(NamedTuple):
    """All that answering needs, from one fit even if another thread is fitting the model again."""

    schema: Schema
    classes: NDArray[Any]
    #: From rows that were read, and a number of threads, to rows x classes.
    proba: Callable[[Table, int], NDArray[np.float64]]
    #: From rows x classes to each row's class, if that is not simply the likeliest.
    decide: Callable[[NDArray[np.float64]], NDArray[Any]] | None = None

    def choose(self, proba: NDArray[np.float64]) -> NDArray[Any]:
        return proba.argmax(axis=1) if self.decide is None else self.decide(proba)


def training_cells(estimator: Any, X: Any) -> Cells:
    """Return the cells of X, and record its width and its column names in the estimator."""
    cells = Cells(X)
    check_names(estimator, cells.X, reset=True)
    return cells


def later_cells(estimator: Any, schema: Schema, X: Any) -> Cells:
    """Return ``schema.match(X)``, with scikit-learn's error if X has the wrong width."""
    try:
        return schema.match(X)
    except WidthError as error:
        raise ValueError(str(error).replace("the model", type(estimator).__name__)) from None


class TableModelMixin:
    """A subclass gives its `Predictor`, and has the parameters `day_first` and `n_jobs`."""

    day_first: bool | None
    n_jobs: int | None

    def _predictor(self) -> Predictor:
        raise NotImplementedError

    @property
    def schema_(self) -> Schema:
        """How the columns are read."""
        check_fitted(self)
        return self._predictor().schema

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Estimate each class's probability.

        Parameters
        ----------
        X : data frame, array, sparse matrix, dict, list of dicts, Series or list of texts
            A dict or a Series is one row. Columns are found by name, in any order, and others are
            passed over. An array has the columns that `fit` was given, in the same order.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._answered(self._ready(), X, lambda proba: proba)

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row its class.

        Parameters
        ----------
        X : data frame, array, sparse matrix, dict, list of dicts, Series or list of texts
            As for `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        predictor = self._ready()
        return predictor.classes.take(self._answered(predictor, X, predictor.choose))

    def explain(self, X: Any, *, label: Any = None, background: Any = None) -> pd.DataFrame:
        """Share out each row's probability among its columns, as sampled Shapley values.

        Parameters
        ----------
        X : data frame, array, sparse matrix, dict, list of dicts, Series or list of texts
            As for `predict_proba`.
        label : optional
            The class whose probability is explained. By default it is each row's predicted class.
        background : like X, optional
            The rows to compare with, of which up to 100 are used. By default they are made up
            from typical values of each training column.

        Returns
        -------
        DataFrame
            A column for each of the training table's, and "base": the background's mean
            probability. Each row sums to its probability.
        """
        predictor = self._ready()
        schema, classes = predictor.schema, predictor.classes.tolist()
        if label is not None and label not in classes:
            raise ValueError(f"label is {label!r}, but the classes are {classes[:20]}.")
        if background is None:
            others = schema.background
        else:
            cells = later_cells(self, schema, background)
            chosen = np.random.default_rng(0).choice(
                cells.shape[0], min(cells.shape[0], MOST_BACKGROUND), replace=False
            )
            others = schema.read(cells, np.sort(chosen))

        def proba(table: Table) -> NDArray[np.float64]:
            return predictor.proba(table, self._threads(len(table)))

        parts = []
        for table in self._tables(predictor, X)[1]:
            own = proba(table)
            targets = (
                predictor.choose(own) if label is None else np.full(len(own), classes.index(label))
            )
            answers = own[np.arange(len(own)), targets]
            parts.append(np.column_stack(shapley_values(proba, table, others, targets, answers)))
        base = "base"
        while base in schema.labels:
            base += "_"
        columns = pd.Index([*schema.labels, base], object, tupleize_cols=False)
        result = np.vstack(parts)
        has_index = isinstance(X, pd.DataFrame | pd.Series) and len(X) == len(result)
        return pd.DataFrame(result, X.index if has_index else None, columns)

    def _ready(self) -> Predictor:
        check_fitted(self)
        predictor = self._predictor()
        if self.day_first is None:
            return predictor
        schema = predictor.schema.respelled(day_first=self.day_first)  # it may be set after the fit
        return predictor if schema is predictor.schema else predictor._replace(schema=schema)

    def _threads(self, n_rows: int) -> int:
        return 1 if n_rows <= _FEW_ROWS else thread_count(self.n_jobs)

    def _tables(self, predictor: Predictor, X: Any) -> tuple[int, Iterable[Table]]:
        """Return the number of rows, and the rows in pieces that take bounded memory."""
        schema = predictor.schema
        if (table := _read_quickly(schema, X)) is not None:
            return len(table), [table]
        cells = later_cells(self, schema, X)
        width = min(schema.n_columns, _SPARSE_WIDTH) if cells.is_sparse else schema.n_columns
        step = max(1, _PIECE_CELLS // (width + 4 * len(predictor.classes)))
        step = min(step, _PIECE_TEXTS) if schema.positions("text") else step
        return cells.shape[0], (schema.read(cells, rows) for _, rows in cells.pieces(ALL, step))

    def _answered(self, predictor: Predictor, X: Any, then: Callable[[Any], Any]) -> Any:
        """Return what `then` makes of each piece's probabilities."""
        (n_rows, tables), start = self._tables(predictor, X), 0
        for table in tables:
            piece = then(predictor.proba(table, self._threads(n_rows)))
            if len(piece) == n_rows:
                return piece
            if not start:
                result = np.empty((n_rows, *piece.shape[1:]), piece.dtype)
            result[start : (start := start + len(piece))] = piece
        return result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _read_quickly(schema: Schema, X: Any) -> Table | None:
    """Read a few usual rows one cell at a time, which spares the fixed cost of each column."""
    kind = type(X)
    if kind is dict:
        return schema.read_records([X])
    if kind is np.ndarray and schema.is_plain and X.shape[1:] == (schema.n_columns,):
        return Table(X) if X.dtype.kind in "biuf" and 0 < len(X) <= _FEW_ROWS else None
    if kind is list and 0 < len(X) <= _FEW_ROWS and all(type(row) is dict for row in X):
        return schema.read_records(X)
    is_pandas = kind is pd.Series or (kind is pd.DataFrame and schema.special)
    if not (is_pandas and schema.own_labels and 0 < X.size <= _FEW_CELLS):
        return None
    if not (keys := X.axes[-1]).is_unique or (NOTE in X.attrs and schema.dates):
        return None
    rows, keys = X.to_numpy(object).reshape(-1, len(keys)).tolist(), keys.tolist()
    return schema.read_records(dict(zip(keys, row, strict=True)) for row in rows)
