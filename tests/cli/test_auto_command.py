"""``auto`` and then ``predict``, on a table as people have it."""

import csv
import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from timedlearn import AutoClassifier, load

pytestmark = pytest.mark.filterwarnings("always::UserWarning")

QUICK = "-t none --candidates boost --seed 0 --jobs 1 --quiet"


@pytest.fixture
def orders(run):
    """Dear orders are late."""
    rng = np.random.default_rng(0)
    price, days = rng.uniform(5, 3000, 120), pd.to_timedelta(rng.integers(300, size=120), "D")
    words = ["qzx" + "".join(rng.choice(list("abcdefgh"), 5)) for _ in range(200)]
    table = pd.DataFrame(
        {
            "mail": [f"planted{n}@example.org" for n in rng.permutation(120)],
            "@price": [f"${value:,.2f}" for value in price],
            "sent": (pd.Timestamp("2024-01-01") + days).strftime("%d/%m/%Y"),
            "town": rng.choice(["York", "Hull", "Bath"], 120),
            "gift": rng.choice(["true", "false"], 120),
            "shop_id": rng.integers(8, size=120).astype(str),
            "note": [" ".join(rng.choice(words, 6)) for _ in price],
            "secret": rng.choice(["plantedleft", "plantedright"], 120),
            "late": np.where(price + rng.normal(0, 400, 120) > 2000, "Yes", "No"),
        }
    )
    table.to_csv("orders.csv", index=False)
    return table


@pytest.mark.parametrize("name", ["orders.csv", "orders.xlsx"])
def test_a_file_gives_the_model_of_its_cells_and_keeps_none_of_them(name, orders, run):
    orders.to_excel("orders.xlsx", index=False)
    run(f"auto {name} --ignore secret -o model.npz {QUICK}")
    X = orders.drop(columns=["secret", "late"])
    own = AutoClassifier(time_limit=None, candidates=["boost"], random_state=0, n_jobs=1)
    expected = own.fit(X, orders["late"]).predict_proba(X)
    answers = json.loads(run(f"predict model.npz {name} --proba --json"))
    np.testing.assert_allclose(answers["probabilities"], expected)
    np.testing.assert_allclose(load("model.npz").predict_proba(X), expected)
    assert (own.columns_["mail"], own.columns_["note"]) == ("ignored", "text")
    with zipfile.ZipFile("model.npz") as archive:
        content = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")
    assert b"town" in content
    assert b"planted" not in content
    assert b"qzx" not in content


def test_the_split_the_threshold_and_giveaways_are_shown(orders, run):
    orders.assign(refund=orders["late"] == "Yes")[["refund", "@price", "late"]].to_csv("a.csv")
    line = f"auto a.csv --cv time --scoring f1 --pos-label no --keep-rows -o model.npz {QUICK}"
    result, text = json.loads(run(f"{line} --json")), run(line)
    model = load("model.npz")[-1]
    assert (model.pos_label, model.keep_rows) == ("No", True)
    assert (result["split"], result["giveaways"]) == ("time", ["refund"])
    assert result["threshold"] == model.threshold_
    for part in (result["split_reason"], "'refund'", f"above {model.threshold_:.3g}"):
        assert part in text
    run("auto a.csv --pos-label maybe", status=1)
    assert "no class 'maybe', only 'No', 'Yes'" in run.err


def test_reasons_name_cells_as_typed_and_stay_text(orders, run):
    run(f"auto orders.csv --ignore note,secret -o model.npz {QUICK}")
    dearest = orders.loc[
        [orders["@price"].str.replace("[$,]", "", regex=True).astype(float).idxmax()]
    ]
    dearest.drop(columns="mail").to_csv("new.csv", index=False)
    header, row = csv.reader(io.StringIO(run("predict model.npz new.csv --explain")))
    assert header == ["late", "reason 1", "reason 2", "reason 3"]
    assert row[1].startswith(f"'@price = {dearest['@price'].item()} (+0.")
    (reasons,) = json.loads(run("predict model.npz new.csv --explain --json"))["reasons"]
    assert reasons[0] == row[1][1:]
    run("learn iris -o plain.npz")
    run("predict plain.npz iris --explain", status=1)


def test_numbers_that_are_classes_all_the_same(run):
    prices = np.arange(30).repeat([2] * 29 + [30]) ** 2
    Path("a.csv").write_text("size,code\n" + "".join(f"{n}.5,{n}\n" for n in prices))
    result = json.loads(run(f"auto a.csv --force-classes --json {QUICK} --candidates lsvm"))
    assert result["classes"][-1] == 841


def test_export_takes_hashed_spellings_from_the_training_file(run):
    onnxruntime = pytest.importorskip("onnxruntime")
    shops = np.arange(1200) % 120
    table = pd.DataFrame({"shop": [f"s{n}" for n in shops], "size": np.arange(1200) % 7 + 0.5})
    table.assign(kind=(shops % 2) & (table["size"] > 2)).to_csv("a.csv", index=False)
    run(f"auto a.csv -o model.npz --cv random {QUICK} --candidates lsvm")
    run("export model.npz out.onnx", status=1)
    assert "training file as DATA" in run.err
    for line, status in (("", 0), ("", 1), ("-o model.onnx", 0), ("-o model.npz", 1)):
        run(f"export model.npz a.csv {line}", status)
    session = onnxruntime.InferenceSession("model.onnx")
    _, found = session.run(None, {name: table[name].to_numpy() for name in table})
    np.testing.assert_allclose(found, load("model.npz").predict_proba(table), atol=1e-4)


def test_predict_warns_once_and_replaces_only_its_own_answers(orders, run):
    run(f"auto orders.csv -o model.npz {QUICK}")
    orders[:3].assign(town="Leeds").to_csv("new.csv", index=False)
    run("predict model.npz new.csv --proba --explain")
    assert run.err.count("'Leeds'") == 1
    shutil.copy("orders.csv", "copy.csv")
    Path("notes.txt").write_text("Is it done?\nNo\n")
    for options in ("--keep 1 -o copy.csv", "-o notes.txt"):
        run(f"predict model.npz new.csv {options}", status=1)
        assert "--force" in run.err
    for _ in range(2):
        run("predict model.npz new.csv --keep 1 -o answers.csv")
