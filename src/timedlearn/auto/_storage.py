"""An `AutoClassifier` as the plain values of a saved model, and back, with every part checked.

A file holds the schema, the blend and the figures. It holds no race, so a loaded model cannot go on
with `warm_start`, and no row, unless a member consists of rows.
"""

from typing import Any

import numpy as np

from timedlearn._checks import check_choice, check_number, check_stored
from timedlearn._runtime import STOP_REASONS
from timedlearn._table import Encoding, Scaler, Schema
from timedlearn._task import Rule
from timedlearn.auto._assessment import COLUMNS, MEASURES, Figures, Findings
from timedlearn.auto._blend import Blend, Member, Model
from timedlearn.auto._fitted import Fitted
from timedlearn.auto._generated import Crosses, Pairs
from timedlearn.auto._importances import Importances
from timedlearn.auto._summaries import Errors
from timedlearn.network import Network
from timedlearn.trees import TreeModel

#: The name of each kind of predictor in a file.
_PREDICTORS: dict[str, Any] = {"trees": TreeModel, "network": Network, "estimator": Fitted}
_PLAIN = ("history", "stop_reason", "elapsed", "overrun", "split", "split_reason")
_SPLITS = ("random", "groups", "time", "given")
_LARGEST = 1e30


def export(model: Any) -> dict[str, Any]:
    findings, labels = model._assessment.findings, model.schema_.labels
    return {
        **{name: getattr(model, f"{name}_") for name in _PLAIN},
        "giveaways": np.array([labels.index(name) for name in model.giveaways_], np.intp),
        "schema": model.schema_.export(),
        "blend": _export_blend(model.blend_),
        "leaderboard": findings.leaderboard,
        "scores": findings.scores,
        "errors": findings.errors and findings.errors._asdict(),
        "importances": model._assessment.importances._asdict(),
    }


def _export_blend(blend: Blend) -> dict[str, Any]:
    state = {"biases": blend.biases, **blend.rule._asdict(), "features": blend.features}
    state |= {"encoding": blend.encoding and blend.encoding.export()}
    state |= {"crosses": blend.crosses and blend.crosses.export()}
    state |= {"scaler": blend.scaler and blend.scaler.state}
    state["members"] = [
        {
            "weight": each.weight,
            "floor": each.floor,
            "models": list(map(_export_model, each.models)),
        }
        for each in blend.members
    ]
    return state


def _export_model(model: Model) -> dict[str, Any]:
    return {
        "kind": next(name for name, kind in _PREDICTORS.items() if type(model.predictor) is kind),
        "predictor": model.pruned.export(),
        "view": model.view,
        "columns": model.columns,
        "pairs": model.pairs and model.pairs.export(),
    }


def restore(state: dict[str, Any], n_columns: int, n_classes: int) -> dict[str, Any]:
    """Return the fitted attributes."""
    check_choice("The stored stop reason", state.get("stop_reason"), STOP_REASONS)
    check_choice("The stored split", state.get("split"), _SPLITS)
    check_number("The stored time", state.get("elapsed"))
    check_number("The stored overrun", state.get("overrun"))
    for step in state["history"]:
        check_number("The stored time of a step", step["elapsed"])
    schema = Schema.restore(state["schema"], n_columns)
    giveaways = check_stored(state, "giveaways", "i", (None,), 0, n_columns - 1)
    measured = check_stored(state["importances"], "columns", "i", (None,), 0, n_columns - 1)
    falls, rises = (np.asarray(state["importances"][name], float) for name in ("falls", "rises"))
    if not falls.shape == rises.shape == measured.shape:
        raise ValueError("The stored importances do not match their columns.")
    return {
        **{f"{name}_": state[name] for name in _PLAIN},
        "giveaways_": [schema.labels[j] for j in giveaways],
        "blend_": _blend(state["blend"], schema, n_classes),
        "_schema": schema,
        "_assessment": Figures(_findings(state, n_classes), Importances(measured, falls, rises)),
        "_progress": None,
    }


def _blend(state: dict[str, Any], schema: Schema, n_classes: int) -> Blend:
    def checked(name: str, *shape: int) -> Any:
        return check_stored(state, name, "f", shape, -_LARGEST, _LARGEST)

    biases, n_axes = checked("biases", n_classes), 1 + (np.ndim(state["factors"]) > 1)
    rule = Rule(checked("factors", *[n_classes] * n_axes), checked("offsets", n_classes))
    if not state["members"]:
        return Blend(biases, rule)
    encoding, features = Encoding.restore(state["encoding"], schema), state["features"]
    n_categories = encoding.n_categories
    if features is not None:
        check_stored(state, "features", "i", (None,), 0, len(n_categories) - 1)
        n_categories = n_categories[features]
    crosses = state["crosses"] and Crosses.restore(state["crosses"], schema.n_columns)
    scaler = state["scaler"] and Scaler.restore(state["scaler"], n_categories)
    widths = {"features": len(n_categories)}
    widths |= {"crossed": len(n_categories) + crosses.width} if crosses else {}
    widths |= {"scaled": scaler.plain_width} if scaler else {}
    members = [_member(each, widths, n_classes) for each in state["members"]]
    return Blend(biases, rule, members, encoding, features, crosses, scaler)


def _member(state: dict[str, Any], widths: dict[str, int], n_classes: int) -> Member:
    check_number("A stored member's weight", state["weight"], most=_LARGEST)
    if state["floor"] is not None:
        check_number("A stored member's floor", state["floor"], least=1e-30)
    if not state["models"]:
        raise ValueError("A stored member has no model.")
    models = [_model(each, widths, n_classes) for each in state["models"]]
    return Member(models, state["floor"], state["weight"])


def _model(state: dict[str, Any], widths: dict[str, int], n_classes: int) -> Model:
    check_choice("A stored model's kind", state["kind"], _PREDICTORS)
    check_choice("A stored model's view", state["view"], widths)
    width = widths[state["view"]]
    if state["columns"] is not None:
        width = len(check_stored(state, "columns", "i", (None,), 0, width - 1))
    pairs = state["pairs"] and Pairs.restore(state["pairs"], width)
    width += pairs.width if pairs else 0
    predictor = _PREDICTORS[state["kind"]].restore(state["predictor"], width, n_classes)
    return Model(predictor, state["view"], state["columns"], pairs)


def _findings(state: dict[str, Any], n_classes: int) -> Findings:
    leaderboard, scores, errors = state["leaderboard"], state["scores"], state["errors"]
    if tuple(leaderboard) != COLUMNS or len(set(map(len, leaderboard.values()))) != 1:
        raise ValueError("The stored leaderboard is not a table of the right columns.")
    if not all(isinstance(scores[name], float) for name in (*MEASURES, "uncertainty")):
        raise ValueError("The stored scores are not numbers.")
    if errors is not None:
        classes = check_stored(errors, "classes", "i", (None,), 0, n_classes - 1)
        confusion = check_stored(errors, "confusion", "f", classes.shape * 2, 0, 2)
        errors = Errors(
            classes, confusion, check_stored(errors, "reliability", "f", (None, 2), 0, 2)
        )
    return Findings(leaderboard, scores, errors)
