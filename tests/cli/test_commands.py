"""learn, predict, score, convert and info, run as a user would."""

import csv
import gzip
import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from timedlearn import OPFClassifier, load, read_dataset, save
from timedlearn.comparison import split_rows

pytestmark = pytest.mark.filterwarnings("always::timedlearn.io.DataWarning")

ALL_ROWS = "--holdout 0 --selection random --time-limit none --quiet"


@pytest.fixture
def plants(run):
    """Only a scaled, tiny `size` and the nominal `colour` together tell the species."""
    rng = np.random.default_rng(0)
    big, red = rng.random((2, 200)) < 0.5
    table = pd.DataFrame(
        {
            "size": (big + rng.normal(0, 0.05, 200)) * 1e-4,
            "species": np.array(["aster", "bétel", "=cedar", "dill, wild"])[2 * big + red],
            "noise": np.where(rng.random(200) < 0.1, np.nan, rng.uniform(0, 1e6, 200)),
            "colour": np.where(red, "red", "green"),
        }
    )
    table[:150].to_csv("train.csv", index=False)
    run(f"learn train.csv --target species -o model.npz {ALL_ROWS}")
    return table[150:]


def test_the_first_command(run):
    out = run("learn digits --time-limit 1 --seed 0")
    assert "1,797 rows, 64 features, 10 classes" in out
    assert all(heading in out for heading in ("Held out", "Accuracy", "Macro-F1", "--seed 0"))
    assert "iteration 1" in run.err


def test_a_seed_repeats_a_run_and_the_score_is_the_held_out_rows(run):
    first, again, other = (
        json.loads(run(f"learn digits -t none --max-iter 4 --json --seed {seed} -o {seed}.npz"))
        for seed in (1, 1, 2)
    )
    assert first | {"elapsed": 0} == again | {"elapsed": 0}
    assert first["f1_macro"] != other["f1_macro"]
    X, y = read_dataset("digits")
    learn, held = split_rows(y, 0.2, 1)
    model = load("1.npz")
    assert first["f1_macro"] == pytest.approx(
        f1_score(y[held], model.predict(X[held]), average="macro")
    )
    np.testing.assert_allclose(model[0].fill_, X[learn].mean(axis=0))


@pytest.mark.parametrize(
    "options", ["--estimator knn --metric manhattan", "--estimator lsvm --max-iter 1"]
)
def test_other_estimators(options, run):
    run(f"learn iris {options} --scale range -o model.npz")
    assert set(run("predict model.npz iris").split()) <= {"setosa", "versicolor", "virginica"}


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table.to_csv(index=False),
        lambda table: table.drop(columns="species").iloc[:, ::-1].to_csv(index=False),
        lambda table: table.assign(species="", id=7).rename(columns=str.upper).to_csv(index=False),
        lambda table: table.assign(colour=table.colour.str.title()).to_csv(sep=";", decimal=","),
        lambda table: table.to_csv(index=False, header=False),
        lambda table: table.drop(columns="species").to_csv(index=False, header=False),
    ],
)
def test_predict_matches_columns(write, plants, run):
    for rows in (plants, plants[:1]):
        Path("new.csv").write_bytes(write(rows).encode())
        assert run("predict model.npz new.csv").splitlines() == rows.species.tolist()


def test_predict_outputs(plants, run, monkeypatch):
    plants.to_csv("new.csv", index=False)
    labels = plants.species.tolist()
    assert json.loads(run("predict model.npz new.csv --json"))["labels"] == labels
    assert run("predict model.npz new.csv -o out.csv --proba") == ""
    header, *rows = csv.reader(io.StringIO(Path("out.csv").read_text("utf-8-sig")))
    assert header == ["species", "P(=cedar)", "P(aster)", "P(bétel)", "P(dill, wild)"]
    assert [row[0] for row in rows] == [label.replace("=", "'=") for label in labels]
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float).sum(axis=1), 1)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("new.csv").read_bytes())))
    run("predict model.npz - -o out.txt")
    assert Path("out.txt").read_text("utf-8").splitlines() == labels
    assert load("model.npz").predict(pd.read_csv("new.csv")).tolist() == labels


def test_score(plants, run):
    species = plants.species.str.upper().mask(np.arange(50) < 5, "fern")
    plants.assign(species=species).to_csv("test.csv", index=False)
    result = json.loads(run("score model.npz test.csv --json"))
    assert (result["n_samples"], result["accuracy"]) == (50, 0.9)
    assert result["classes"][-1] == {
        "label": "fern",
        "precision": 0,
        "recall": 0,
        "f1": 0,
        "rows": 5,
    }
    assert "never saw 'fern'" in run.err
    assert "0.9000" in run("score model.npz test.csv")


def test_libsvm_files_that_use_other_indices(run):
    Path("train").write_text("1 0:1 2:5\n2 1:5\n")
    Path("test").write_text("1 2:5\n")
    Path("bare").write_text("1:5 9:1\n")
    run(f"learn train -o model.npz {ALL_ROWS}")
    assert (run("predict model.npz test"), run("predict model.npz bare")) == ("1\n", "2\n")
    assert "'9' are not features" in run.err
    save(OPFClassifier().fit(*read_dataset("train")), "plain.npz")
    assert run("predict plain.npz test --zero-based") == "1\n"
    run("predict plain.npz test")
    assert "--zero-based" in run.err


def test_models_saved_from_python(run):
    X, y = read_dataset("iris", as_frame=True)
    X.assign(kind=y).iloc[:, ::-1].to_csv("named.csv", index=False)
    X.assign(label=y).iloc[:, [4, 0, 1, 2, 3]].to_csv("ordered.csv", index=False)
    for rows, name in ((X, "named.csv"), (X.to_numpy(), "ordered.csv")):
        save(OPFClassifier().fit(rows, y), "model.npz")
        assert json.loads(run(f"score model.npz {name} --json"))["accuracy"] == 1


def test_convert_data_sets(plants, run):
    run("convert train.csv train.arff.gz --target species")
    pd.testing.assert_frame_equal(
        read_dataset("train.arff.gz")[0], read_dataset("train.csv", target=1)[0]
    )
    run("convert train.csv train.dat --target species --scale standard")
    X, y = read_dataset("train.dat")
    assert "written as 1 to 4" in run.err
    pd.read_csv("train.csv")[-1:].to_csv("last.csv", index=False)
    run("convert last.csv last.dat --target species --scale standard --like train.csv")
    for part, whole in zip(read_dataset("last.dat"), (X, y), strict=True):
        np.testing.assert_allclose(part, whole[-1:], rtol=1e-6)


def test_convert_models(run):
    run("convert wine wine.dat")
    run("learn wine.dat --scale none -o model.npz")
    run("convert model.npz classifier.opf")
    run("convert classifier.opf again.npz")
    assert (
        len(
            {
                run(f"predict {name} wine.dat")
                for name in ("model.npz", "classifier.opf", "again.npz")
            }
        )
        == 1
    )


def test_libopfs_recorded_run(shared, run):
    folder = shared / "reference" / "libopf-run"
    files = shlex.join([str(folder / "classifier.opf"), str(folder / "testing.dat")])
    assert run(f"predict {files}") == (folder / "testing.dat.out").read_text()
    assert "80.98%" in run(f"score {files}")


def test_info_describes_files(plants, run):
    assert "150 rows, 3 features (1 nominal), 4 classes" in run("info train.csv --target 2")
    assert json.loads(run("info model.npz --json"))["features"] == ["size", "noise", "colour"]


def test_likely_slips_are_pointed_out(run):
    Path("a.csv").write_text("id,kind,seen\n" + "".join(f"{n},k{n % 2},yes\n" for n in range(30)))
    run("learn a.csv --quiet")
    assert "every label is 'yes'" in run.err
    assert "left out: 'id'" in run.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn absent.csv", "absent.csv: No such file"),
        ("learn .", "Is a directory|Permission"),
        ("learn train.csv --target specie", "no column 'specie'.*'species'"),
        ("learn train.csv --target size", "line 2, column 1.*numeric target.*--force-classes"),
        ("learn train.csv -o train.csv", "also an input"),
        ("learn train.csv -o absent/model.npz", "folder does not exist"),
        ("learn train.csv --metric cosinus", "metric must be one of"),
        ("learn iris --metric chi_squared", "--scale none"),
        ("learn model.npz", "a saved model, not a data set"),
        ("predict train.csv model.npz", "MODEL, then DATA"),
        ("predict cut.npz train.csv", "truncated"),
        ("predict model.npz iris", "lacks the columns 'size'"),
        ("predict model.npz train.csv -o model.npz", "also an input"),
        ("score model.npz bare.csv", "no column of labels called 'species'"),
        ("score model.npz train.csv --target colour", "is a feature"),
        ("convert train.csv a.dat", "no nominal columns.*--encode"),
        ("convert model.npz a.opf", "--scale none"),
        ("convert train.csv a.xlsx", "name the format"),
    ],
)
def test_mistakes_take_one_line_and_change_nothing(line, message, plants, run):
    Path("cut.npz").write_bytes(Path("model.npz").read_bytes()[:-500])
    plants.drop(columns="species").to_csv("bare.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(line, status=1) == ""
    assert re.fullmatch(f"timedlearn: error: .*({message}).*\n", run.err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("header", ["", "sky,wind,play\n"])
@pytest.mark.parametrize("first", ["sunny,weak", "sunny,"])
def test_rows_of_known_categories_are_never_a_header_or_a_title(run, header, first):
    Path("train.csv").write_text(header + "sunny,weak,yes\nrain,strong,no\n" * 5)
    Path("new.csv").write_text(f"{first}\nrain,strong\n")
    run(f"learn train.csv -o model.npz {ALL_ROWS}")
    assert run("predict model.npz new.csv -o -").split() == ["yes", "no"]


def test_the_model_remembers_how_its_numbers_were_written(run):
    Path("train.tsv").write_text("mass\tfat\tkind\n" + "950,5\t12%\tlow\n2.500,5\t12%\thigh\n" * 3)
    Path("new.tsv").write_text("mass\tfat\n2.500\t12%\n")
    run(f"learn train.tsv -o model.npz {ALL_ROWS}")
    run("predict model.npz new.tsv -o labels.csv.gz")
    assert gzip.decompress(Path("labels.csv.gz").read_bytes()) == b"kind\nhigh\n"
    Path("new.tsv").write_text("mass\tfat\n2.500\t12\n")
    run("predict model.npz new.tsv", status=1)
    assert "another unit" in run.err


def test_two_arrangements_of_one_width_are_pointed_out(run):
    Path("train.csv").write_text("id,a,b,kind\n" + "1,0.5,10.5,0\n2,10.5,0.5,1\n" * 3)
    Path("new.csv").write_text("0.5,10.5,0\n10.5,0.5,1\n")
    run(f"learn train.csv --ignore id -o model.npz {ALL_ROWS}")
    run("predict model.npz new.csv")
    assert "taken for the training data's 'id', 'a', 'b'" in run.err
    assert run("predict model.npz new.csv --target 3").split() == ["0", "1"]


def test_a_converted_test_file_keeps_the_training_file_s_class_numbers(run):
    Path("train.csv").write_text("size,kind\n1.5,elm\n2.5,oak\n")
    Path("test.csv").write_text("size,kind\n1.5,Oak\n2.5,ash\n3.5,elm\n")
    run("convert test.csv test.txt --like train.csv")
    assert read_dataset("test.txt")[1].tolist() == [2, 3, 1]


def test_a_feature_of_an_array_file_may_be_called_label(run):
    np.savez(
        "data.npz", X=np.eye(2).repeat(3, 0), y=[0, 0, 0, 1, 1, 1], feature_names=["label", "b"]
    )
    run(f"learn data.npz -o model.npz {ALL_ROWS}")
    assert run("predict model.npz data.npz").split() == list("000111")
