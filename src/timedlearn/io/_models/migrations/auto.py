"""AutoClassifier as format version 1 stored it.

Its report was drawn from held-out rows in the file. They are summed up here, and then dropped.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from timedlearn._checks import check_choice, check_number, check_stored
from timedlearn._table import KINDS, Scaler, Schema
from timedlearn._task import HeldOut, Scorer, safe_log
from timedlearn.auto import Examples, importances_of_examples, summarise
from timedlearn.io._models.migrations.tables import old_features
from timedlearn.io._models.migrations.trees import tree_model
from timedlearn.io._models.stored import Stored
from timedlearn.network import Network

_KEPT = ("history", "stop_reason", "elapsed", "overrun", "leaderboard")


def _auto(stored: Stored) -> Any:
    if not stored.fitted:
        return stored.build()
    old, n_classes = stored.state, len(stored.fitted["classes_"])
    prior = check_stored(old, "prior", "f", (n_classes,), 0, 1)
    blend = {"biases": safe_log(prior), "factors": old["factors"], "offsets": old["offsets"]}
    schema, members = _schema_and_members(stored, prior)
    score, reach = old["scores"]["score"], old["scores"]["uncertainty"]
    state = {name: old[name] for name in _KEPT} | {
        "split": "random",
        "split_reason": "Held out random rows, or whole groups if they were given.",
        "giveaways": np.zeros(0, np.intp),
        "schema": schema.export(),
        "blend": blend | members,
        "scores": old["scores"] | {"interval": (score - reach, score + reach)},
        "errors": None,
        "importances": {"columns": np.zeros(0, np.intp), "falls": [], "rises": []},
    }
    model = replace(stored, state=state).build()
    return (
        replace(stored, state=state | _figures(model, old, prior)).build()
        if old.get("members")
        else model
    )


def _schema_and_members(stored: Stored, prior: Any) -> tuple[Schema, dict[str, Any]]:
    old, width = stored.state, stored.fitted["n_features_in_"]
    if not old.get("members"):
        none = {"kinds": np.full(width, KINDS.index("ignored")), "numbers": np.zeros(0, np.intp)}
        schema, _ = old_features(none | {"encodings": [], "evidence": None}, stored.fitted)
        return schema, {"members": []}
    schema, encoding = old_features(old["features"], stored.fitted)
    scaler = old["scaler"] and Scaler.restore(old["scaler"], encoding.n_categories)
    biases, members = safe_log(prior), []
    for member in old["members"]:
        check_choice("A stored member's kind", member["kind"], ("trees", "network", "estimator"))
        check_number("A stored member's weight", member["weight"])
        check_number("A stored slope", member["slope"])
        own = check_stored(member, "biases", "f", prior.shape)
        biases = biases + member["weight"] * (own - safe_log(prior))
        models = [
            _model(member["kind"], each, scaler, encoding.n_categories, len(prior))
            for each in member["models"]
        ]
        weight, floor = member["weight"] * member["slope"], member["models"][0].get("floor")
        members.append({"weight": weight, "floor": floor, "models": models})
    is_scaled = any(each["models"][0]["view"] == "scaled" for each in members)
    parts = {"encoding": encoding.export(), "features": None, "crosses": None}
    return schema, parts | {
        "biases": biases,
        "members": members,
        "scaler": old["scaler"] if is_scaled else None,
    }


def _model(kind: str, old: dict[str, Any], scaler: Any, n_categories: Any, n_classes: int) -> Any:
    columns = old.get("columns")
    if kind == "trees":
        width = len(n_categories if columns is None else columns)
        predictor = tree_model(old["trees"], width, n_classes).export()
    elif kind == "network":
        layers = [(layer["weights"], layer["biases"]) for layer in old["layers"]]
        predictor = Network.from_layers(scaler, n_categories, layers).export()
    else:
        method = "class_margins" if old["method"] == "_smooth_scores" else old["method"]
        predictor = {"estimator": old["estimator"], "classes": old["classes"], "method": method}
    view = old.get("view", "features")
    return {"kind": kind, "predictor": predictor, "view": view, "columns": columns, "pairs": None}


def _figures(model: Any, old: dict[str, Any], prior: Any) -> dict[str, Any]:
    blend, last, rows = model.blend_, len(prior) - 1, old["examples"]
    labels = check_stored(old, "labels", "i", (None,), 0, last)
    held = HeldOut(labels, check_stored(old, "weights", "f", labels.shape, 0, 1))
    proba = check_stored(old, "proba", "f", (len(prior), len(labels)), 0, 1)
    predicted = check_stored(old, "predicted", "i", labels.shape, 0, last)
    n_folds = min(len(member.models) for member in blend.members)
    places = check_stored(rows, "places", "i", (None,), 0, len(labels) - 1)
    folds = check_stored(rows, "folds", "i", places.shape, 0, n_folds - 1)
    if rows["values"].dtype.kind != "f" or rows["values"].shape != (
        len(places),
        len(blend.sources),
    ):
        raise ValueError("The stored rows do not match the features.")
    by_fold = [
        replace(blend, members=[replace(m, models=[m.models[fold]]) for m in blend.members])
        for fold in range(n_folds)
    ]
    scoring = model.scoring if isinstance(model.scoring, str) else "f1_macro"
    scorer, examples = (
        Scorer(scoring, model.classes_, prior),
        Examples({"features": rows["values"]}, places, folds),
    )
    return {
        "errors": summarise(proba, predicted, held)._asdict(),
        "importances": importances_of_examples(by_fold, scorer, examples, held)._asdict(),
    }


STEPS: dict[str, Callable[[Stored], Any]] = {"AutoClassifier": _auto}
