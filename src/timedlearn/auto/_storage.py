"""An `AutoClassifier` as the plain values of a saved model, and back, with every part checked.

A file holds the blend, the findings and up to 2,000 held-out rows for `report`. It holds no race,
so a loaded model cannot go on with `warm_start`.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from timedlearn._checks import check_choice, check_number, check_stored
from timedlearn._runtime import STOP_REASONS
from timedlearn._table import KINDS, Features, Scaler
from timedlearn.auto._assessment import COLUMNS, MEASURES, Examples, Findings
from timedlearn.auto._blend import Blend, Member
from timedlearn.auto._calibration import Calibration, Truth
from timedlearn.auto._decision import Rule
from timedlearn.auto._estimators import Fitted
from timedlearn.auto._models import Model
from timedlearn.auto._network import Network
from timedlearn.auto._tree_trainers import Trees

#: The name of each kind of model in a file, which never changes.
_MODELS: dict[str, type[Model]] = {"trees": Trees, "network": Network, "estimator": Fitted}
_LARGEST = 1e30


def export(model: Any) -> dict[str, Any]:
    blend, findings = model._blend, model._assessment.findings
    state = {name: getattr(model, f"{name}_") for name in ("history", "stop_reason", "elapsed")}
    state |= {"overrun": model.overrun_, "prior": blend.prior, **blend.rule._asdict()}
    state["kinds"] = np.array([KINDS.index(kind) for kind in model.columns_.values()], np.int8)
    state |= {"leaderboard": findings.leaderboard, "scores": findings.scores}
    state |= {"proba": findings.proba.astype(np.float32), "predicted": findings.predicted}
    state |= findings.truth._asdict()
    if blend.members:
        name_of = {kind: name for name, kind in _MODELS.items()}
        state["features"], state["scaler"] = (
            blend.features.export(),
            blend.scaler and blend.scaler.state,
        )
        state["examples"] = findings.examples._asdict()
        state["members"] = [
            {"kind": name_of[type(member.models[0])], "weight": weight}
            | {"models": [each.export() for each in member.models], **member.calibration._asdict()}
            for member, weight in zip(blend.members, blend.weights, strict=True)
        ]
    return state


def restore(model: Any, state: dict[str, Any]) -> dict[str, Any]:
    """Return the fitted attributes, given a model that has its classes and its columns' names."""
    n_classes, n_columns = len(model.classes_), model.n_features_in_
    check_choice("The stored stop reason", state.get("stop_reason"), STOP_REASONS)
    check_number("The stored time", state.get("elapsed"))
    check_number("The stored overrun", state.get("overrun"))
    for step in state["history"]:
        check_number("The stored time of a step", step["elapsed"])
    names = vars(model).get("_column_names", vars(model).get("feature_names_in_"))
    kinds = check_stored(state, "kinds", "i", (n_columns,), 0, len(KINDS) - 1)
    blend = _blend(state, n_columns, n_classes)
    return {
        **{f"{name}_": state[name] for name in ("history", "stop_reason", "elapsed", "overrun")},
        "columns_": {
            name: KINDS[kind]
            for name, kind in zip(range(n_columns) if names is None else names, kinds, strict=True)
        },
        "_blend": blend,
        "_assessment": SimpleNamespace(findings=_findings(state, blend)),
        "_progress": None,
    }


def _blend(state: dict[str, Any], n_columns: int, n_classes: int) -> Blend:
    prior = check_stored(state, "prior", "f", (n_classes,), 0, 1)
    rule = Rule(
        *(check_stored(state, name, "f", prior.shape, 0, _LARGEST) for name in Rule._fields)
    )
    if not state.get("members"):
        return Blend(prior, rule)
    features = Features.restore(state["features"], n_columns)
    scaler = state["scaler"] and Scaler.restore(state["scaler"], features.n_categories)
    widths = {"features": len(features.sources)}
    if scaler:
        widths |= {"scaled": scaler.plain_width, "levels": scaler.width}
    members, weights = [], []
    for stored in state["members"]:
        check_choice("A stored member's kind", stored["kind"], _MODELS)
        check_number("A stored member's weight", stored["weight"], most=_LARGEST)
        models = [
            _MODELS[stored["kind"]].restore(each, widths, n_classes) for each in stored["models"]
        ]
        if not models or len(models) != len(state["members"][0]["models"]):
            raise ValueError("The stored members differ in their folds.")
        members.append(Member(models, _calibration(stored, n_classes)))
        weights.append(stored["weight"])
    return Blend(prior, rule, features, scaler, members, weights)


def _calibration(state: dict[str, Any], n_classes: int) -> Calibration:
    check_number("A stored slope", state["slope"], most=_LARGEST)
    biases = check_stored(state, "biases", "f", (n_classes,), -_LARGEST, _LARGEST)
    return Calibration(state["slope"], biases)


def _findings(state: dict[str, Any], blend: Blend) -> Findings:
    leaderboard, scores, last = state["leaderboard"], state["scores"], len(blend.prior) - 1
    if tuple(leaderboard) != COLUMNS or len(set(map(len, leaderboard.values()))) != 1:
        raise ValueError("The stored leaderboard is not a table of the right columns.")
    if not all(isinstance(scores[name], float) for name in (*MEASURES, "uncertainty")):
        raise ValueError("The stored scores are not numbers.")
    labels = check_stored(state, "labels", "i", (None,), 0, last)
    truth = Truth(labels, check_stored(state, "weights", "f", labels.shape, 0, 1))
    proba = check_stored(state, "proba", "f", (last + 1, len(labels)), 0, 1)
    predicted = check_stored(state, "predicted", "i", labels.shape, 0, last)
    examples = None
    if blend.features is not None:
        stored, last_fold = state["examples"], len(blend.members[0].models) - 1
        places = check_stored(stored, "places", "i", (None,), 0, len(labels) - 1)
        folds = check_stored(stored, "folds", "i", places.shape, 0, last_fold)
        values = stored["values"]  # it may hold NaN
        if values.dtype.kind != "f" or values.shape != (len(places), len(blend.features.sources)):
            raise ValueError("The stored rows do not match the features.")
        examples = Examples(values, folds, places)
    return Findings(leaderboard, scores, truth, proba, predicted, examples)
