"""What a fit leaves behind: a saved model, a report, a notebook's view and the command's output."""

import base64
import copy
import json
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from tests.auto.tables import customers, noisy, quick
from timedlearn import AutoClassifier, load, save
from timedlearn.cli import main

MARKUP = "<script>alert(1)</script> $x_$"


@pytest.fixture(scope="module")
def churn():
    X, y = customers(500)
    X, y = X.rename(columns={"fee": MARKUP}), np.where(y == "yes", "<b>gone</b>", "stayed")
    return X, quick(candidates=[("<i>", "boost"), "lsvm"], max_iter=2).fit(X, y)


@pytest.mark.parametrize(
    "candidate",
    ["boost", "trees", "network", "kernel", "lsvm", "ksvm", "knn", "opf", LogisticRegression()],
)
def test_every_kind_of_member_is_saved(candidate, tmp_path):
    X, y, _ = noisy(100, n_classes=3)
    model = quick(candidates=[candidate]).fit(X, y)
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.columns_ == model.columns_


def test_a_loaded_model_of_a_raw_table_has_the_same_answers_and_findings(churn, tmp_path):
    X, model = churn
    save(model, tmp_path / "model.npz")
    save(load(tmp_path / "model.npz"), tmp_path / "again.npz")
    loaded = load(tmp_path / "again.npz")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    pd.testing.assert_frame_equal(loaded.leaderboard_, model.leaderboard_)
    assert (loaded.scores_, loaded.columns_) == (model.scores_, model.columns_)
    assert loaded._repr_html_() == model._repr_html_()


@pytest.mark.parametrize(
    "path",
    [
        ("giveaways",),
        ("importances", "columns"),
        ("errors", "classes"),
        ("blend", "encoding", "numbers"),
    ],
)
def test_stored_indices_are_checked(churn, path):
    state = place = copy.deepcopy(churn[1]._export())
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = np.append(place[path[-1]], 10**7)
    with pytest.raises(ValueError, match=f"stored '{path[-1]}'"):
        copy.copy(churn[1])._restore(state)


@pytest.mark.slow
def test_the_report_is_one_file_in_which_users_text_stays_text(churn, tmp_path):
    pickle.loads(pickle.dumps(churn[1])).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert not re.search("<script|<b>|<i>|https?:", page)
    assert "&lt;script&gt;" in page
    pictures = [base64.b64decode(each) for each in re.findall('base64,([^"]*)', page)]
    texts = ["".join(ElementTree.fromstring(each).itertext()) for each in pictures]
    assert len(texts) == 5
    assert "<b>gone</b>" in texts[1]
    assert MARKUP in texts[3]
    assert "joined" in texts[4]


def test_notebooks_show_the_leaderboard_of_a_fitted_model(churn):
    shown = churn[1]._repr_mimebundle_()["text/html"]
    assert all(word in shown for word in ("baseline", "&lt;i&gt;", "AUC", "±"))
    assert "baseline</td>" not in AutoClassifier()._repr_mimebundle_()["text/html"]


def test_the_command_learns_a_raw_file_for_predict_score_and_info(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = customers(500)
    X.assign(churn=y).to_csv("churn.csv", index=False)
    X[:3].to_csv("new.csv", index=False)
    command = "auto churn.csv -t none --candidates lsvm --seed 1"
    assert main(f"{command} -o model.npz".split()) == 0
    shown, progress = capsys.readouterr()
    assert re.search(r"Accuracy +Macro-F1 +AUC +Log loss", shown)
    assert re.search(rf"\nbaseline +{max(np.mean(y == 'no'), np.mean(y == 'yes')):.4f}", shown)
    assert re.search(r"Ignored +'customer', 'country'", shown)
    assert "Choosing: f1_macro" in progress

    assert main(["predict", "model.npz", "new.csv", "--keep", "customer"]) == 0
    rows = [line.split(",") for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == np.column_stack([X.customer, load("model.npz").predict(X)])[:3].tolist()
    assert main(["score", "model.npz", "churn.csv"]) == main(["info", "model.npz"]) == 0
    assert "baseline" in capsys.readouterr().out

    options = "--json --groups Town --column remark=ignored --scoring roc_auc"
    assert main(f"{command} {options}".split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["columns"]["town"] == result["columns"]["remark"] == "ignored"
    assert result["score"] == pytest.approx(result["auc"], abs=1e-4)
    assert main(f"{command} --groups city".split()) == 1
    assert "no feature 'city'" in capsys.readouterr().err
