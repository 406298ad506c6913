"""ARFF, KEEL, LIBSVM, LibOPF, OPFython and .npz: small cases, round trips and the real samples."""

import io
import json
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff as scipy_arff
from sklearn.datasets import load_svmlight_file

from timedlearn import read_dataset
from timedlearn.io import DataWarning, write_dataset

pytestmark = pytest.mark.filterwarnings("error::timedlearn.io.DataWarning")

ARFF = "@relation r\n@attribute a numeric\n@attribute class {x, y}\n@data\n"


def npz(**arrays):
    out = io.BytesIO()
    np.savez(out, **arrays)
    return out.getvalue()


def test_arff_quoting(file):
    X, y = read_dataset(
        file(
            "% comment\n@RELATION\t'a b'\n@attribute 'first one' {'yes', 'no'}\n"
            "@attribute b { a, b }\n@attribute n integer % cm\n@attribute s string\n"
            "@attribute class {'it\\'s', \"a, b\", 10%}\n@DATA\n"
            "'yes', a, 1.5, 'x y', 'it\\'s' % remark\nno,b,?,z,\"a, b\"\n\n%\n?,b,3,z,10%\n"
        )
    )
    assert X["first one"].tolist()[:2] == ["yes", "no"]
    assert X.isna().to_numpy().sum() == 2
    assert (X["b"].tolist(), X["s"].tolist()) == (["a", "b", "b"], ["x y", "z", "z"])
    np.testing.assert_array_equal(X["n"], [1.5, np.nan, 3])
    assert y.tolist() == ["it's", "a, b", "10%"]


def test_sparse_arff(file):
    X, y = read_dataset(
        file(
            "@relation r\n@attribute a real\n@attribute b {W, X}\n@attribute c real\n"
            '@attribute d real\n@attribute e {"class B", "class A"}\n@data\n'
            '{1 X, 4 "class A"}\n{}\n1,W,2,3,"class A"\n{0 ?, 3 2.5}\n'
        )
    )
    np.testing.assert_array_equal(
        X[list("acd")], [[0, 0, 0], [0, 0, 0], [1, 2, 3], [np.nan, 0, 2.5]]
    )
    assert X["b"].tolist() == list("XWWW")
    assert y.tolist() == ["class A", "class B", "class A", "class B"]


def test_keel_outputs_and_inputs(file):
    X, y = read_dataset(
        file(
            "@relation r\n@attribute Kind{big one,small}\n@attribute id integer[1,9]\n"
            "@attribute a real [0.0, 2.0]\n@inputs A\n@output kind\n@data\n"
            "big one, 1, <null>\nsmall , 2, 1.5\n"
        )
    )
    np.testing.assert_array_equal(X, [[np.nan], [1.5]])
    assert y.tolist() == ["big one", "small"]


def test_libsvm_files_line_up(file):
    training, test = file("1 0:1 2:5\n"), file("1 2:5\n")
    assert read_dataset(training)[0].tolist() == [[1, 0, 5]]
    assert read_dataset(test, like=training)[0].tolist() == [[0, 0, 5]]
    assert read_dataset(test, zero_based=True, n_features=4)[0].tolist() == [[0, 0, 5, 0]]
    with pytest.warns(DataWarning, match="indices '0' are not features"):
        assert read_dataset(training, like=test)[0].tolist() == [[0, 5]]
    X, y = read_dataset(file("# remark\n-1\n+1 1:0.5 3:2 # more\n"))
    assert (X.tolist(), y.tolist()) == ([[0, 0, 0], [0.5, 0, 2]], [-1, 1])


def test_opfython_and_libopf_text(file):
    rows = [[n, n % 2, n / 4, 0.5 - n] for n in range(12)]
    document = {"data": [{"id": n, "label": label, "features": rest} for n, label, *rest in rows]}
    text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    for content in (text, text.replace(" ", ","), json.dumps(document), "12 2 2\n" + text):
        X, y = read_dataset(file(content))
        assert (X.tolist(), y.tolist()) == ([row[2:] for row in rows], [row[1] for row in rows])
    whole = file("".join(f"{n},{n % 2},7,{n % 3}\n" for n in range(12)))
    with pytest.raises(ValueError, match="format='opfython'"):
        read_dataset(whole)
    assert read_dataset(whole, format="opfython")[0].shape == (12, 2)
    assert read_dataset(whole, format="csv")[0].shape == (12, 3)


def test_libopf_row_count_that_spells_a_magic_number(tmp_path):
    for rows in (0x088B1F, 0xFEFF):  # gzip, UTF-16
        write_dataset(tmp_path / "a.dat", np.zeros((rows, 1)), np.ones(rows, int))
        assert read_dataset(tmp_path / "a.dat")[0].shape == (rows, 1)


def test_npz(file):
    X = np.arange(6, dtype=np.uint8).reshape(3, 2)
    read, y = read_dataset(file(npz(X=X, y=np.array([[b"a"], [b"b"], [b"a"]]))))
    assert (read.dtype, read.tolist(), y.tolist()) == (np.uint8, X.tolist(), list("aba"))
    names, nominal = np.array(["p", "q"]), np.array([False, True])
    frame, _ = read_dataset(file(npz(X=X, y=[1, 2, 1], feature_names=names, nominal=nominal)))
    assert frame["q"].tolist() == ["1", "3", "5"]


def lying_npz():
    out = io.BytesIO()
    with (
        zipfile.ZipFile(out, "w") as archive,
        zipfile.ZipFile(io.BytesIO(npz(X=np.eye(2)))) as real,
    ):
        archive.writestr(
            "X.npy", real.read("X.npy").replace(b"(2, 2), }" + b" " * 9, b"(2, 2000000000), }")
        )
    return out.getvalue()


FAULTS = [
    (ARFF + "1,x\n2,z\n", "line 6, column 2 .'class'.: 'z' is not among"),
    (ARFF + "1,x,3\n", "line 5, column 3: expected 2 values"),
    (ARFF + "1,'x\n", "line 5: a quotation mark"),
    (ARFF + "{7 1}\n", "line 5.*not a row of 2 values"),
    (ARFF + "1,?\n", "line 5, column 2.*label is missing"),
    (ARFF, "no rows"),
    (ARFF[:-6], "ends before its @data"),
    (ARFF.replace("numeric", "relational"), "line 2: the type 'relational'"),
    (ARFF.replace("x, y}", "a," * 60 + " b c"), "line 3: the type"),
    (ARFF.replace("{x, y}", "real") + "1,0.5\n", "numeric target"),
    (ARFF.replace("@data", "@outputs a, class\n@data") + "1,x\n", "multi-label"),
    (ARFF.replace("relation r", "relation 'r: -C 2'") + "1,x\n", "multi-label"),
    ("1 1:1\n2 1:1 900000000000:1\n", "line 2.*over the limit"),
    ("1 1:1\n2 2000000000:1\n", "line 2, index 2000000000.*over the limit"),
    ("1 1000000:1\n" * 1000, "would take 8,000,000,000 bytes"),
    ("1 1:1\n\n2 1:x\n", "line 3: '2 1:x'"),
    ("1 2:1 1:1\n", "line 1.*rising"),
    ("1,2 1:1\n3 2:1\n", "multi-label"),
    ("0.5 1:1\n", "numeric target"),
    ("1 1:1\n2 2:inf\n", "line 2, feature 2.*finite"),
    (struct.pack("<3i", 2**31 - 1, 2, 2**31 - 1) + bytes(16), "claims 2,147,483,647 rows"),
    (struct.pack("<5if", 2, 1, 1, 0, 1, 0.5), "claims 2 rows.*the file has 24"),
    (struct.pack("<3i", 1, 1, 1) + bytes(56), "a LibOPF model"),
    ("9000000000 2 2\n0 1 0.5 0.5\n", "claims 9,000,000,000 rows"),
    ("2 2 2\n0 1 0.5 0.5\n1 2 0.5\n", "line 3, column 4: expected 4 cells"),
    ('{"data": [{"label": 0, "features": [1]}, {"label": 0, "features": [1, 2]}]}', "row 2"),
    ('{"data": [{"label": 0, "features": ["x"]}]}', "feature 1 .* number.*'x'"),
    ('{"data": [\n}', "line 2, column 1"),
    ('[{"a": 1}]', "only OPFython's JSON"),
    ("[" * 100_000, "nested too deeply"),
    (npz(a=[1]), "arrays called X and y"),
    (npz(X=np.eye(2), y=np.eye(2)), "multi-label"),
    (npz(X=np.eye(2), y=[1]), "each of the 2 rows"),
    (npz(X=np.eye(2), y=np.array([{}, {}])), "pickled"),
    (npz(X=np.eye(2), y=[np.nan] * 2), "row 1, the labels.*missing"),
    (npz(X=np.eye(2)), "no column of labels"),
    (npz(X=np.eye(2), y=[1, 2])[:-30], "truncated or damaged"),
    (lying_npz(), "claims the shape"),
]


@pytest.mark.parametrize(("content", "message"), FAULTS, ids=range(len(FAULTS)))
def test_faults_are_placed(content, message, file):
    path = file(content)
    with pytest.raises(ValueError, match=message) as error:
        read_dataset(path)
    assert str(path) in str(error.value)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "arff", "svm.bz2", "dat", "txt.xz", "npz"])
def test_numbers_survive_every_format(suffix, seed, tmp_path):
    rng = np.random.default_rng(seed)
    shape = rng.integers(3, 30), rng.integers(1, 6)
    X = rng.normal(size=shape) * 10.0 ** rng.integers(-20, 6, shape[1]) * (rng.random(shape) < 0.7)
    y = np.append([1, 2], rng.integers(1, 4, len(X) - 2))
    write_dataset(tmp_path / f"a.{suffix}", X, y)
    read, labels = read_dataset(tmp_path / f"a.{suffix}")
    precision = np.float32 if suffix[:3] in ("dat", "txt") else np.float64
    np.testing.assert_array_equal(read.astype(precision), X.astype(precision))
    np.testing.assert_array_equal(labels, y)


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("suffix", ["csv", "tsv", "arff"])
def test_text_survives_the_formats_that_hold_it(suffix, seed, tmp_path):
    rng = np.random.default_rng(seed)
    letters = list("a,;'\"\\%{} =+@é\n")
    words = ["".join(rng.choice(letters, 4)).strip() + f"w{n}x" for n in range(8)]
    frame = pd.DataFrame({words[0]: rng.choice([*words, None], 12), words[1]: rng.random(12)})
    y = rng.choice(words[3:], 12)
    write_dataset(tmp_path / f"a.{suffix}", frame, y, target=words[2])
    X, labels = read_dataset(tmp_path / f"a.{suffix}")
    pd.testing.assert_frame_equal(
        X.astype(object), frame.astype("category").astype(object), check_column_type=False
    )
    assert labels.tolist() == y.tolist()


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    labels = ["=1+1", "@SUM(A1)", "+cmd", "-x", "'=quoted", "-1", "plain"]
    write_dataset(tmp_path / "a.csv", np.ones((7, 1)), labels, target="=name")
    cells = [line.split(",")[1] for line in (tmp_path / "a.csv").read_text().splitlines()]
    assert cells == ["'=name", "'=1+1", "'@SUM(A1)", "'+cmd", "'-x", "''=quoted", "-1", "plain"]
    assert read_dataset(tmp_path / "a.csv")[1].tolist() == labels


def test_a_format_refuses_what_it_cannot_hold(tmp_path):
    for X, name, message in [
        (pd.DataFrame({"a": ["x"]}), "a.dat", "no nominal columns"),
        ([[np.nan]], "a.svm", "no missing values"),
        ([[1e300]], "a.dat", "too large"),
        ([[1]], "a.xlsx", "name the format"),
    ]:
        with pytest.raises(ValueError, match=message):
            write_dataset(tmp_path / name, X, [1])
    assert not list(tmp_path.iterdir())


#: Rows, features, classes and missing values, as the sets' own documentation gives them.
SAMPLES = {
    "arff/breast-cancer.arff": (286, 9, 2, 9),
    "arff/iris.arff": (150, 4, 3, 0),
    "arff/labor.arff": (57, 16, 2, 326),
    "arff/soybean.arff": (683, 35, 19, 2337),
    "arff/vote.arff": (435, 16, 2, 392),
    "arff/weather.nominal.arff": (14, 4, 2, 0),
    "arff/Corel5k-test-sparse.arff": "multi-label",
    "keel/car.dat": (1728, 6, 4, 0),
    "keel/cleveland-10-1tra.dat": (273, 13, 5, 6),
    "keel/cleveland-10-1tst.dat": (30, 13, 5, 0),
    "keel/cleveland.dat": (303, 13, 5, 6),
    "keel/iris.dat": (150, 4, 3, 0),
    "keel/vehicle.dat": (846, 18, 4, 0),
    "keel/zoo.dat": (101, 16, 7, 0),
    "libopf/boat.dat": (100, 2, 3, 0),
    "libopf/check_opf_dataset.txt": (41, 18, 3, 0),
    "libopf/cone-torus.dat": (400, 2, 3, 0),
    "libopf/data1.dat": (1423, 2, 2, 0),
    "libopf/petals.dat": (100, 2, 4, 0),
    "libopf/saturn.dat": (200, 2, 2, 0),
    "libsvm/abalone.trn.bz2": "numeric target",
    "libsvm/heart_scale": (270, 13, 2, 0),
    "libsvm/pendigits.t": (3498, 16, 10, 0),
    "opfython/boat.csv": (100, 2, 3, 0),
    "opfython/boat.json": (100, 2, 3, 0),
    "opfython/boat.txt": (100, 2, 3, 0),
}


def test_every_sample_is_read_or_refused_with_its_reason(shared, file):
    folder = shared / "data" / "formats"
    assert {path.relative_to(folder).as_posix() for path in folder.glob("*/*")} == set(SAMPLES)
    for name, expected in SAMPLES.items():
        path = file((folder / name).read_bytes())
        if isinstance(expected, str):
            with pytest.raises(ValueError, match=expected):
                read_dataset(path)
        else:
            X, y = read_dataset(path)
            assert (*X.shape, len(set(y)), np.asarray(pd.isna(X)).sum()) == expected, name


def test_samples_agree_with_other_readers_and_each_other(shared):
    folder = shared / "data" / "formats"
    X, y = read_dataset(folder / "libopf/boat.dat")
    for name in ("csv", "json", "txt"):
        same, labels = read_dataset(folder / f"opfython/boat.{name}")
        assert (same.tolist(), (labels + 1).tolist()) == (X.tolist(), y.tolist())
    X, y = load_svmlight_file(folder / "libsvm/heart_scale")
    same, labels = read_dataset(folder / "libsvm/heart_scale")
    assert (same.tolist(), labels.tolist()) == (X.toarray().tolist(), y.tolist())
    rows, _ = scipy_arff.loadarff(folder / "arff/iris.arff")
    X, y = read_dataset(folder / "arff/iris.arff")
    assert [(*row, label.encode()) for row, label in zip(X, y, strict=True)] == rows.tolist()
    assert read_dataset(folder / "libsvm/abalone.trn.bz2", force_classes=True)[0].shape == (4177, 8)
    assert read_dataset(folder / "arff/Corel5k-test-sparse.arff", target="sky")[0].shape == (
        500,
        872,
    )


def test_no_real_class_column_is_taken_for_a_quantity(shared):
    for path in [*(shared / "data" / "keel").glob("*.npz"), shared / "data/tables/letter.npz"]:
        with np.load(path) as arrays:
            np.testing.assert_array_equal(read_dataset(path)[1], arrays["y"])
