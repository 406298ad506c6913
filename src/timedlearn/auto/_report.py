"""The HTML report of a fit, and the summary that notebooks show. `_plots` draws the pictures."""

import math
from typing import Any

import numpy as np
import pandas as pd

from timedlearn._output import page, picture, table, tag
from timedlearn._task import metric_of
from timedlearn.auto import _plots
from timedlearn.auto._assessment import Findings
from timedlearn.auto._candidates import BASELINE

_MOST_COLUMNS = 300
_READINGS = {
    "number": "as a number",
    "category": "as categories",
    "date": "as a date: running time, month, day, weekday and hour",
    "text": "as free text",
    "ignored": "ignored: an identifier, a counter, a constant, or left out on request",
}
_HEADINGS = {
    "candidate": ("Candidate", "{}"),
    "score": ("Score", "{:.4f}"),
    "accuracy": ("Accuracy", "{:.4f}"),
    "f1_macro": ("Macro-F1", "{:.4f}"),
    "auc": ("AUC", "{:.4f}"),
    "log_loss": ("Log loss", "{:.4f}"),
    "weight": ("Weight", "{:.0%}"),
    "rows": ("Rows", "{:,}"),
    "fit_time": ("Fit, s", "{:.3f}"),
    "note": ("Note", "{}"),
}


def summary_of(model: Any, findings: Findings) -> str:
    """Return the verdict and the leaderboard, as a piece of a page."""
    board = findings.leaderboard
    rows = [{name: board[name][n] for name in _HEADINGS} for n in range(len(board["candidate"]))]
    if findings.examples is not None and findings.scores["rows"]:
        own = {"candidate": "this model", "note": "the blend of those with a weight"}
        rows.insert(0, findings.scores | own | {"rows": 0})
    cells = [[_cell(row.get(name), form) for name, (_, form) in _HEADINGS.items()] for row in rows]
    headings = [heading for heading, _ in _HEADINGS.values()]
    return f"<div>{tag('p', _verdict(model, findings))}{table(headings, cells)}</div>"


def page_of(model: Any, findings: Findings, importances: pd.Series) -> bytes:
    measure, classes = _measure(model.scoring), list(map(str, model.classes_.tolist()))
    parts = [summary_of(model, findings)]
    if model.history_:
        parts += [
            tag("h2", "Score against time"),
            picture(
                lambda: _plots.progress(model.history_, _baseline_score(findings), measure),
                "The best blend after each step, on the rows that also chose it.",
            ),
            tag("h2", "Confusion matrix"),
            picture(
                lambda: _plots.confusion(findings, classes),
                "The share of each class's held-out rows that got each answer.",
            ),
            tag("h2", "Calibration"),
            picture(
                lambda: _plots.calibration(findings, classes),
                "Probabilities can be believed where the points lie on the line.",
            ),
            tag("h2", "Permutation importances"),
            picture(
                lambda: _plots.importances(importances),
                "How far the held-out score falls when a column is shuffled.",
            ),
        ]
    readings = [
        (name, _READINGS[model.columns_[name]], _cell(fall, "{:.4f}"))
        for name, fall in importances.iloc[:_MOST_COLUMNS].items()
    ]
    parts += [
        tag("h2", "How the columns were read"),
        table(("Column", "Read", "Importance"), readings),
    ]
    if len(importances) > _MOST_COLUMNS:
        parts.append(tag("p", f"There are {len(importances) - _MOST_COLUMNS:,} more columns."))
    return page("AutoClassifier report", parts)


def _verdict(model: Any, findings: Findings) -> str:
    scores = findings.scores
    if math.isnan(scores["uncertainty"]):
        return "Nothing beat the baseline, so the model always answers with the commonest class."
    result = (
        f"Expect {_measure(model.scoring)} of {scores['score']:.3f} ± {scores['uncertainty']:.3f} "
        f"on new rows, as measured on {scores['rows']:,} held-out ones; the baseline has "
        f"{_baseline_score(findings):.3f}. The fit took {model.elapsed_:.3g} s."
    )
    doubt = "Nothing beat the baseline by more than chance would. "
    return result if scores["beats_baseline"] else doubt + result


def _baseline_score(findings: Findings) -> float:
    board = findings.leaderboard
    return board["score"][board["candidate"].index(BASELINE)]


def _measure(scoring: Any) -> str:
    if isinstance(scoring, str):
        return scoring
    return getattr(metric_of(scoring) or scoring, "__name__", "score")


def _cell(value: Any, form: str) -> str:
    is_blank = value is None or (isinstance(value, float) and np.isnan(value))
    return "" if is_blank or (form == "{:,}" and not value) else form.format(value)
