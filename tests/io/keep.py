"""Write a model of every kind, with its answers: ``python -m tests.io.keep FOLDER``.

Run it once for each released format, and never again for that folder. The rows are made up, by
generators whose streams NumPy does not change. Add cases freely, but change none.
"""

import io
import json
import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import timedlearn as tl
from timedlearn.classifiers import preset
from timedlearn.cli import main
from timedlearn.io import TableEncoder

N_NEW = 24
WORDS = "red small box arrived quickly with a dent and no note inside"
METHODS = ("predict", "predict_proba", "decision_function", "transform")
ATTRIBUTES = ("labels_", "transduction_", "support_", "feature_importances_", "best_params_")


def blobs(n=90, classes=3, width=4):
    rng = np.random.RandomState(0)
    y = np.arange(n + N_NEW) % classes
    X = rng.normal(size=(len(y), width))
    X[:, :3] += 1.5 * np.eye(3)[y]
    return X[:n], y[:n], X[n:]


def partly_labelled():
    X, y, new = blobs()
    return X, np.where(np.arange(len(y)) < 15, y, -1), new


def kernel():
    X, y, new = blobs()
    return X @ X.T, y, new @ X.T


def counts():
    rng = np.random.RandomState(1)
    y = np.arange(120 + N_NEW) % 2
    X = rng.poisson(0.03, (len(y), 400)).astype(float)
    X[:, 5] += y * rng.poisson(1.5, len(y))
    X[:, 390] += (1 - y) * (rng.rand(len(y)) < 0.1)
    return sparse.csr_matrix(X[:120]), y[:120], sparse.csr_matrix(X[120:])


def orders(n=420, classes=("kept", "late", "sent back")):
    """Every kind of column, with gaps, and with values in the new rows that training lacked."""
    rng = np.random.RandomState(2)
    size = n + N_NEW
    y = rng.randint(len(classes), size=size)

    def hint(share):
        return np.where(rng.rand(size) < share, y, rng.randint(len(classes), size=size))

    days = pd.Timestamp("2023-01-13") + pd.to_timedelta(rng.randint(200, size=size) + 60 * y, "D")
    words = np.array(WORDS.split())
    X = pd.DataFrame(
        {
            "order_id": [f"A{row:05}" for row in range(size)],
            "weight": np.round(rng.normal(y, 1.2), 3),
            "count": rng.poisson(2 + y),
            "gift": hint(0.3) == 1,
            "price": np.round(rng.gamma(3 + y, 9), 2).astype(str).astype(object),
            "town": np.array(["York", "Köln", "Porto"], object)[hint(0.4)],
            "size": pd.Categorical(np.array([10, 20, 30])[hint(0.3)]),
            "shop": [f"s{k}" for k in 3 * rng.randint(42, size=size) + hint(0.8)],
            "ordered": days + pd.to_timedelta(rng.randint(24, size=size), "h"),
            "zoned": days.tz_localize("UTC").tz_convert("Europe/Berlin"),
            "sent": (days + pd.to_timedelta(rng.poisson(1 + y), "D")).strftime("%d/%m/%Y"),
            "remark": [
                " ".join([*rng.choice(words, 6), ("fine", "slow", "broken")[k]]) for k in hint(0.5)
            ],
            "same": 1,
        }
    )
    for name in ("weight", "price", "town", "ordered", "sent", "remark"):
        X.loc[rng.rand(size) < 0.06, name] = None
    X.loc[size - 1, ["town", "shop"]] = ["Oslo", "s999"]
    return X[:n], np.array(classes)[y[:n]], X[n:].reset_index(drop=True)


def plain_orders():
    X, y, new = orders(150)
    names = ["weight", "count", "gift", "town", "size", "shop", "ordered"]
    return X[names], y, new[names]


def auto(*candidates, **more):
    return lambda: tl.AutoClassifier(
        time_limit=0.1, candidates=list(candidates) or None, random_state=0, **more
    )


def two_classes():
    return orders(classes=("no", "yes"))


ESTIMATORS = {
    "auto-boost": (auto("boost"), two_classes),
    "auto-trees": (auto("trees"), lambda: blobs(30)),
    "auto-network": (auto("network"), orders),
    "auto-lsvm": (auto("lsvm"), orders),
    "auto-ksvm": (auto("ksvm"), blobs),
    "auto-knn": (auto("knn"), plain_orders),
    "auto-opf": (auto("opf"), blobs),
    "auto-foreign": (auto(GaussianNB()), blobs),
    "auto-blend": (auto("boost", "lsvm", "knn", scoring="balanced_accuracy"), orders),
    "auto-sparse": (auto("lsvm"), counts),
    "auto-wide": (auto("lsvm"), lambda: blobs(60, 2, 900)),
    "auto-baseline": (auto(), lambda: (np.ones((9, 2)), np.arange(9) // 6, np.ones((2, 2)))),
    "boost": (lambda: tl.BoostedTreesClassifier(max_iter=12, random_state=0), plain_orders),
    "boost-array": (lambda: tl.BoostedTreesClassifier(max_iter=9), lambda: blobs(classes=2)),
    "trees": (lambda: tl.RandomTreesClassifier(n_trees=5, random_state=0), plain_orders),
    "network": (lambda: tl.NetworkClassifier(hidden=(16,), max_iter=3, random_state=0), orders),
    "auto-kernel": (auto("kernel"), blobs),
    "labeler": (None, plain_orders),
    "svm-gaussian": (tl.SVMClassifier, blobs),
    "svm-linear": (lambda: tl.SVMClassifier(kernel="linear"), counts),
    "svm-precomputed": (lambda: tl.SVMClassifier(kernel="precomputed"), kernel),
    "preset-ksvm": (lambda: preset("ksvm"), blobs),
    "preset-lsvm": (lambda: preset("lsvm"), blobs),
    "neighbors": (lambda: tl.Neighbors(3, metric="cosine"), blobs),
    "knn": (tl.KNNClassifier, blobs),
    "opf": (lambda: tl.OPFClassifier(metric="manhattan"), blobs),
    "opf-pruned": (tl.OPFClassifier, blobs),
    "opf-semi-supervised": (tl.SemiSupervisedOPFClassifier, partly_labelled),
    "opf-knn-graph": (tl.KNNGraphOPFClassifier, blobs),
    "opf-clustering": (lambda: tl.OPFClustering(8), blobs),
    "timed-ksvm": (lambda: tl.TimedLearner(preset("ksvm"), time_limit=None), blobs),
    "pairwise": (tl.PairwiseClassifier, blobs),
    "nearest-matrix": (lambda: tl.NearestMatrixClassifier(time_limit=0.2), blobs),
    "encoder": (lambda: make_pipeline(TableEncoder(), tl.OPFClassifier()), plain_orders),
    "encoder-alone": (TableEncoder, plain_orders),
}
COMMANDS = {
    "command-auto": ["auto", "--time-limit", "0.1", "--candidates", "boost,lsvm"],
    "command-learn": ["learn", "--ignore", "order_id,remark,shop", "--time-limit", "none"],
}


def picture(seed):
    y, x = np.ogrid[:40, :56]
    disc = (y - 20) ** 2 + (x - 24 - 6 * seed) ** 2 < 12**2
    noise = np.random.RandomState(seed).randint(30, size=(40, 56, 3))
    markers = np.zeros((40, 56), np.uint8)
    markers[19:21, 18:30], markers[1:3, 4:50] = 1, 2
    return (np.where(disc[..., None], (200, 150, 60), (60, 90, 120)) + noise).astype("u1"), markers


SEGMENTERS = {
    "segmenter": lambda image: tl.Segmenter(image),
    "segmenter-own": lambda image: tl.Segmenter(
        image, features=image / 255, estimator=GaussianNB(), reach="similar"
    ),
}


def as_file(X, path):
    """Write it as a German spreadsheet would, with a per cent sign and a word for gaps."""
    X = X.drop(columns="zoned").assign(price=X["price"].astype(float))
    X["count"] = X["count"].astype(str) + "%"
    X.to_csv(path, sep=";", decimal=",", index=False, na_rep="k.A.", date_format="%Y-%m-%d %H:%M")
    return str(path)


def run(*words):
    with redirect_stdout(io.StringIO()) as printed:
        assert main([*words]) == 0
    return printed.getvalue().splitlines()


def answers_of(name, path):
    """Return what the saved model says of new rows and of itself, as JSON's values."""
    model = tl.load(path)
    if name in SEGMENTERS:
        return {"labels_": model.labels_.tolist(), "markers_": model.markers_.tolist()}
    if name in COMMANDS:
        with tempfile.TemporaryDirectory() as folder:
            return {"printed": run("predict", str(path), as_file(orders()[2], f"{folder}/new.csv"))}
    new = ESTIMATORS[name][1]()[2]
    found = {each: getattr(model, each)(new) for each in METHODS if hasattr(model, each)}
    found |= {each: getattr(model, each) for each in ATTRIBUTES if hasattr(model, each)}
    if name.startswith("auto"):
        found |= {"columns_": list(model.columns_.values()), "score": model.scores_["score"]}
        found |= {each: model.leaderboard_[each] for each in ("candidate", "weight")}
    return {
        key: np.asarray(value.toarray() if sparse.issparse(value) else value).tolist()
        for key, value in found.items()
    }


def write(folder):
    folder.mkdir()
    for name, (make, data) in ESTIMATORS.items():
        X, y, _ = data()
        model = make().fit(X, y) if make else tl.Labeler(X).update([*y[:30], *[None] * 120])
        if name == "opf-pruned":
            model = model.prune(X[::2] + 0.1, y[::2])
        tl.save(model, folder / f"{name}.npz")
    for name, (command, *options) in COMMANDS.items():
        with tempfile.TemporaryDirectory() as scratch:
            X, y, _ = orders()
            file = as_file(X.assign(label=y), f"{scratch}/orders.csv")
            run(command, file, *options, "--missing", "k.A.", "-o", str(folder / f"{name}.npz"))
    for name, make in SEGMENTERS.items():
        image, markers = picture(0)
        segmenter = make(image)
        segmenter.update(markers)
        tl.save(segmenter, folder / f"{name}.npz")
    found = {path.stem: answers_of(path.stem, path) for path in sorted(folder.glob("*.npz"))}
    lines = (f"{json.dumps(name)}:{json.dumps(each)}" for name, each in found.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(Path(sys.argv[1]))
