"""The HTML report of a fit, and the summary that notebooks show. `_plots` draws the pictures."""

import math
from typing import Any

import numpy as np

from timedlearn._output import page, picture, table, tag
from timedlearn._table import listed
from timedlearn._task import metric_of
from timedlearn.auto import _plots
from timedlearn.auto._assessment import Findings
from timedlearn.auto._candidates import BASELINE
from timedlearn.auto._importances import Importances
from timedlearn.auto._summaries import effects_of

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
    if findings.scores["rows"]:
        own = {"candidate": "this model", "note": "the blend of those with a weight"}
        rows.insert(0, findings.scores | own | {"rows": 0})
    cells = [[_cell(row.get(name), form) for name, (_, form) in _HEADINGS.items()] for row in rows]
    headings = [heading for heading, _ in _HEADINGS.values()]
    remarks = "".join(tag("p", each) for each in (_verdict(model, findings), *_remarks(model)))
    return f"<div>{remarks}{table(headings, cells)}</div>"


def page_of(model: Any, findings: Findings, found: Importances) -> bytes:
    measure, classes = _measure(model.scoring), list(map(str, model.classes_.tolist()))
    parts, kinds, errors = [summary_of(model, findings)], model.columns_, findings.errors
    importances = found.named(kinds)
    if model.history_:
        parts += [
            tag("h2", "Score against time"),
            picture(
                lambda: _plots.progress(model.history_, _baseline_score(findings), measure),
                "The best blend after each step, on the rows that also chose it.",
            ),
        ]
    if errors is not None:
        parts += [
            tag("h2", "Confusion matrix"),
            picture(
                lambda: _plots.confusion(errors, classes),
                "The share of each class's held-out rows that got each answer.",
            ),
            tag("h2", "Calibration"),
            picture(
                lambda: _plots.calibration(errors, classes),
                "Probabilities can be believed where the points lie on the line.",
            ),
            tag("h2", "Permutation importances"),
            picture(
                lambda: _plots.importances(importances),
                "How far the held-out score falls when a column is shuffled.",
            ),
        ]
        leading = found.columns[np.argsort(-found.rises)][: np.count_nonzero(found.rises > 0)]
        if effects := effects_of(model.blend_, model.schema_, leading):
            parts += [
                tag("h2", "Effects of the leading columns"),
                picture(
                    lambda: _plots.effects(effects, classes),
                    "The mean probability as one column changes, and the others stay typical.",
                ),
            ]
    readings = [
        (name, _READINGS[kinds[name]], _cell(fall, "{:.4f}"))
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


def _remarks(model: Any) -> list[str]:
    remarks = [model.split_reason_]
    if len(model.classes_) == 2 and model.blend_.members:
        second, threshold = str(model.classes_.tolist()[1]), model.threshold_
        remarks.append(f"It answers {second!r} where that has a probability above {threshold:.3g}.")
    if model.giveaways_:
        remarks.append(giveaway_warning(model.giveaways_))
    return remarks


def giveaway_warning(columns: list[Any]) -> str:
    subject = "Column" if len(columns) == 1 else "Each of the columns"
    return (
        f"{subject} {listed(list(map(str, columns)))} alone gives the label away. If it is not "
        "known before the label is, leave it out: the score will not hold without it."
    )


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
