"""`Labeler`: the table, the labels so far, and what to ask for next."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import binomtest
from sklearn.exceptions import NotFittedError
from threadpoolctl import ThreadpoolController

from timedlearn._checks import check_integer, check_labels, check_seconds, check_seed, check_stored
from timedlearn._runtime import Floats, Timer, checkpoint, pauses_shortened, pieces, thread_count
from timedlearn._table import Cells, Schema
from timedlearn.auto._labeling import choice
from timedlearn.auto._labeling.model import Model, within
from timedlearn.auto._labeling.points import Embedding, Points

_UPDATE_SHARE, _SUGGEST_SHARE = 0.5, 0.25  # of the time limit
_MOST_CANDIDATES = 8192  # among more, the most uncertain rows are mostly oddities
_CHECK_EVERY = 10  # suggestions, one is drawn at random
_LEAST_CHECKS = 10

_libraries = cache(ThreadpoolController)


@dataclass(frozen=True)
class _State:
    """All that changes, so that one assignment changes it."""

    model: Model
    #: The rows that were suggested at random and, once labelled, the answer that they had had.
    drawn: frozenset[int] = frozenset()
    guesses: dict[int, Any] = field(default_factory=dict)


class Labeler:
    """Learns a table label by label, and says which rows to label next.

    The table is read once, here and outside the time limit.

    Parameters
    ----------
    X : data frame, array, sparse matrix or list of texts
        Any table that `AutoClassifier` takes.
    time_limit : float or None, default=0.05
        Seconds for one `update` and one `suggest` together.
    columns : dict or None, default=None
        Overrules how some columns are read, as for `AutoClassifier`.
    n_jobs : int or None, default=None
        Threads. None is every usable core.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    classes_ : ndarray
        The labels in use, sorted.
    labels_ : ndarray of objects
        Each row's label, or None.
    scores_ : dict
        ``n_labels`` and ``n_checked``: the random suggestions that the score rests on. From ten of
        them on, also ``accuracy``, its 95% ``interval``, and ``uncertainty``, the distance to its
        farther end.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(return_X_y=True)
    >>> labeler, labels = Labeler(X), [None] * len(X)
    >>> for _ in range(20):
    ...     for row in labeler.suggest(10):
    ...         labels[row] = truth[row]
    ...     _ = labeler.update(labels)
    """

    def __init__(
        self,
        X: Any,
        *,
        time_limit: float | None = 0.05,
        columns: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        check_seconds("time_limit", time_limit)
        self.time_limit, self.n_jobs = time_limit, n_jobs
        threads, self._seed = thread_count(n_jobs), check_seed("random_state", random_state)
        cells = Cells(X)
        schema, table = Schema.infer(cells, columns).learn(cells)
        self._embedding = Embedding.fit(schema, table, self._seed)
        self._pool = self._embedding(table)
        self._order = np.random.default_rng(self._seed).permutation(len(table))
        self._typical = choice.typical_rows(self._pool.dense, self._order[::-1], threads)
        self._state = _State(Model.empty(self._pool))
        _libraries()  # finding them takes long

    @property
    def classes_(self) -> NDArray[Any]:
        return self._state.model.classes

    @property
    def labels_(self) -> NDArray[np.object_]:
        model = self._state.model
        return np.array([*model.classes.tolist(), None], object)[model.codes]

    @property
    def schema_(self) -> Schema:
        """How the columns are read."""
        return self._embedding.schema

    @property
    def scores_(self) -> dict[str, Any]:
        model, guesses = self._state.model, self._state.guesses
        rows = [row for row in guesses if model.codes[row] >= 0]
        rows = rows[max(0, min(len(rows) // 3, len(rows) - _LEAST_CHECKS)) :]  # early models erred
        scores: dict[str, Any] = {"n_labels": int(np.sum(model.codes >= 0)), "n_checked": len(rows)}
        if len(rows) >= _LEAST_CHECKS:
            hits = sum(bool(guesses[row] == model.classes[model.codes[row]]) for row in rows)
            low, high = map(float, binomtest(hits, len(rows)).proportion_ci(method="wilson"))
            scores |= {"accuracy": hits / len(rows), "interval": (low, high)}
            scores["uncertainty"] = max(high - scores["accuracy"], scores["accuracy"] - low)
        return scores

    def update(self, labels: Any) -> Self:
        """Learn from the labels as they are now: added, corrected and removed ones alike.

        If there are too many new ones for the time, the next update goes on with them. An update
        that fails, or that a `Deadline` ends, changes nothing.

        Parameters
        ----------
        labels : array-like of shape (n_rows,)
            One for each row, with None, NaN or "" where there is none.

        Returns
        -------
        self
        """
        with self._turn(_UPDATE_SHARE) as timer:
            state, threads = self._state, thread_count(self.n_jobs)
            classes, codes = _read(labels, len(self._order))
            checked = sorted(row for row in state.drawn if codes[row] >= 0)
            guesses = state.guesses
            if checked and len(state.model.classes):
                answers = state.model.proba(self._pool.take(checked), 1).argmax(axis=1)
                guesses = guesses | dict(
                    zip(checked, state.model.classes[answers].tolist(), strict=True)
                )
            model = state.model.updated(classes, codes, timer, self._seed, threads)
            checkpoint()
            self._state = _State(model, state.drawn - set(checked), guesses)
        return self

    def suggest(self, n: int = 10) -> NDArray[np.intp]:
        """Choose unlabelled rows that are both uncertain and unlike each other.

        Until there are two classes, they are typical rows of different clusters. From then on,
        every tenth is drawn at random, for `scores_`.

        Parameters
        ----------
        n : int, default=10

        Returns
        -------
        ndarray of int
            Positions of rows; fewer than `n` only if no more are left.
        """
        check_integer("n", n, least=0)
        with self._turn(_SUGGEST_SHARE) as timer:
            state, dense = self._state, self._pool.dense
            model, free = state.model, self._order[state.model.codes[self._order] < 0]
            n, n_labels = min(n, len(free)), len(self._order) - len(free)
            if len(model.classes) < 2 or not n:
                return self._unlike_the_labelled(n, free)
            # The order is random, and no answer has had a say in it.
            slots = slice(n_labels // _CHECK_EVERY, (n_labels + n) // _CHECK_EVERY)
            drawn = [row for row in self._order[slots].tolist() if model.codes[row] < 0]
            free = np.roll(free[~np.isin(free, drawn)], -n_labels * _MOST_CANDIDATES // 10)
            count, answers = min(len(free), max(_MOST_CANDIDATES, n)), []
            for part in within(timer, count, max(256, n), count):
                answers.append(model.proba(self._pool.take(free[part]), thread_count(self.n_jobs)))
            chosen = free[:0]
            if n > len(drawn):
                proba, labelled = np.vstack(answers), dense[model.ridge.rows]
                chosen = free[
                    choice.uncertain(dense[free[: len(proba)]], proba, n - len(drawn), labelled)
                ]
            self._state = replace(state, drawn=state.drawn | set(drawn))
            return np.append(chosen, np.array(drawn, np.intp))

    def suspects(self, n: int = 10) -> NDArray[np.intp]:
        """List the labelled rows that are most likely wrong, each judged without its own label.

        Parameters
        ----------
        n : int, default=10

        Returns
        -------
        ndarray of int
            Positions of rows, the most doubtful first.
        """
        check_integer("n", n, least=0)
        model = self._state.model
        if not len(model.classes):
            return np.zeros(0, np.intp)
        rows, proba = model.left_out_proba()
        own = np.arange(len(rows)), model.codes[rows]
        odds, proba[own] = proba[own], 1e-30
        return rows[np.argsort(odds / proba.max(axis=1), kind="stable")[:n]]

    def predict_proba(self, X: Any = None) -> Floats:
        """Estimate each class's probability. This has no time limit.

        Parameters
        ----------
        X : like the table, or a dict for one row; optional
            By default the table itself.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``.
        """
        return self._proba(self._state.model, X)

    def predict(self, X: Any = None) -> NDArray[Any]:
        """Give each row its likeliest class. This has no time limit.

        Parameters
        ----------
        X : like the table, or a dict for one row; optional
            By default the table itself.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        model = self._state.model
        return model.classes[self._proba(model, X).argmax(axis=1)]

    def _proba(self, model: Model, X: Any) -> Floats:
        if not len(model.classes):
            raise NotFittedError("This Labeler has no labels yet. Give some to update first.")
        threads, schema = thread_count(self.n_jobs), self.schema_
        if X is None:
            return model.proba(self._pool, threads)
        cells = schema.match(X)
        parts = pieces(cells.shape[0], self._embedding.width)
        points = (self._embedding(schema.read(cells, part)) for part in parts)
        return np.vstack([model.proba(each, threads) for each in points])

    def _unlike_the_labelled(self, n: int, free: NDArray[np.intp]) -> NDArray[np.intp]:
        codes, dense = self._state.model.codes, self._pool.dense
        typical = self._typical[codes[self._typical] < 0][:n]
        others = free[~np.isin(free, typical)][: max(512, n)]
        taken = dense[np.append(self._state.model.ridge.rows, typical)]
        spread = choice.unlike_each_other(
            dense[others], np.ones(len(others)), n - len(typical), taken
        )
        return np.append(typical, others[spread])

    @contextmanager
    def _turn(self, share: float) -> Iterator[Timer]:
        """Start the clock. BLAS gets one thread: its idle ones would spin on the trees' cores."""
        with pauses_shortened(self.time_limit):
            check_seconds("time_limit", self.time_limit)
            timer = Timer(self.time_limit and share * self.time_limit)
            with _libraries().limit(limits=1, user_api="blas"):
                yield timer

    def __repr__(self) -> str:
        return f"<Labeler: {self.scores_['n_labels']:,} labels for {len(self._order):,} rows>"

    def _export(self) -> dict[str, Any]:
        state, tokens = self._state, self._pool.tokens
        return {
            "parameters": [self.time_limit, self.n_jobs, self._seed],
            "embedding": self._embedding.export(),
            "dense": self._pool.dense,
            "tokens": [tokens.data, tokens.indices, tokens.indptr],
            "typical": self._typical,
            "model": state.model.export(),
            "drawn": np.array(sorted(state.drawn), np.intp),
            "checked": np.array(list(state.guesses), np.intp),
            "guesses": list(state.guesses.values()),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        self = cls.__new__(cls)
        self.time_limit, self.n_jobs, self._seed = state["parameters"]
        self._embedding = embedding = Embedding.restore(state["embedding"])
        dense = check_stored(state, "dense", "f", (None, embedding.width), -1e30, 1e30)
        tokens = sparse.csr_array(tuple(state["tokens"]), (len(dense), len(embedding.idf)), "f4")
        tokens.check_format(full_check=True)
        self._pool = Points(np.ascontiguousarray(dense, np.float32), tokens)
        self._order = np.random.default_rng(self._seed).permutation(len(dense))
        self._typical, drawn, checked = (
            check_stored(state, name, "i", (None,), 0, len(dense) - 1)
            for name in ("typical", "drawn", "checked")
        )
        guesses = dict(zip(checked.tolist(), state["guesses"], strict=True))
        model = Model.restore(state["model"], self._pool)
        self._state = _State(model, frozenset(drawn.tolist()), guesses)
        _libraries()
        return self


def _read(labels: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Return the classes, and each row's position among them or -1."""
    if np.ma.isMaskedArray(labels):
        labels = labels.tolist()  # with None under the mask
    elif hasattr(labels, "null_count") and hasattr(labels, "to_list"):
        is_whole = labels.dtype.is_integer()  # Polars would give NumPy floats for these
        labels = labels.to_list() if is_whole else labels
    if isinstance(labels, list | tuple):
        labels = np.fromiter(labels, object, len(labels))
    labels = labels.array if isinstance(labels, pd.Series) else labels
    labels = labels if hasattr(labels, "isna") else np.asarray(labels)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"labels must have one entry for each of the {n_rows:,} rows, with None where there is "
            f"no label; its shape is {labels.shape}."
        )
    rows, codes = np.flatnonzero(~pd.isna(labels)), np.full(n_rows, -1, np.int32)
    if labels.dtype.kind in "OU":  # an array of text has no other way to say "none"
        rows = rows[np.asarray(labels[rows] != "", bool)]
    if not len(rows):
        return np.zeros(0), codes
    classes, codes[rows] = check_labels(labels[rows].tolist(), len(rows))
    return classes, codes
