import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from timedlearn import load, save
from timedlearn.io import DataWarning, TableEncoder


def table(seed, rows=40):
    rng = np.random.default_rng(seed)
    size = np.where(rng.random(rows) < 0.2, np.nan, rng.normal(50, 9, rows))
    colour = rng.choice(["red", "green", "blue"], rows)
    return pd.DataFrame(
        {"colour": colour, "size": size, "legs": rng.integers(0, 9, rows), "same": 0.1}
    )


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler()), ("range", MinMaxScaler()), ("none", None)]
)
def test_agrees_with_scikit_learn(scale, scaler):
    training, test = table(0), table(1)
    oracle = make_column_transformer(
        (make_pipeline(scaler, SimpleImputer()), ["size", "legs", "same"]),
        (OneHotEncoder(sparse_output=False), ["colour"]),
    )
    encoder = TableEncoder(scale).fit(training)
    np.testing.assert_allclose(
        encoder.transform(test), oracle.fit(training).transform(test), atol=1e-12
    )
    assert encoder.get_feature_names_out()[2:4].tolist() == ["same", "colour=blue"]
    pd.testing.assert_frame_equal(training, table(0))


def test_columns_and_categories_are_matched_by_name():
    training = table(0)
    encoder = TableEncoder().fit(training)
    other = training.iloc[:, ::-1].rename(columns=str.upper).assign(note="x")
    other["COLOUR"] = other["COLOUR"].str.title()
    np.testing.assert_array_equal(encoder.transform(other), encoder.transform(training))
    np.testing.assert_array_equal(
        encoder.transform(training.to_numpy()), encoder.transform(training)
    )
    with pytest.raises(ValueError, match="lacks the column 'legs'"):
        encoder.transform(training.drop(columns="legs"))
    with pytest.raises(ValueError, match="'legs' must hold numbers"):
        encoder.transform(training.assign(legs="many"))
    with pytest.warns(DataWarning, match="'pink' did not occur"):
        assert not encoder.transform(training.assign(colour="pink"))[:, 3:].any()


def test_extreme_and_empty_columns():
    X = np.array([[1e200, 1e-200, np.nan], [3e200, 3e-200, np.nan]])
    np.testing.assert_allclose(TableEncoder().fit_transform(X), [[-1, -1, 0], [1, 1, 0]])


def test_names_and_ids_are_pointed_out():
    names = pd.DataFrame({"name": [f"n{n}" for n in range(1001)], "size": 0.5})
    with pytest.warns(DataWarning, match=r"left out.*ignore=\['name'\]"):
        assert TableEncoder().fit_transform(names).shape == (1001, 1)
    with pytest.raises(ValueError, match="over the limit of 1,000"):
        TableEncoder().fit(pd.concat([names] * 3))
    numbered = pd.DataFrame({"user_id": np.arange(3003) // 3})
    assert TableEncoder().fit_transform(numbered).shape == (3003, 1)
    assert TableEncoder().fit_transform(numbered[:30]).shape == (30, 10)


def test_many_values_are_kept_as_hashes(tmp_path):
    frame = pd.DataFrame({"who": [f"planted{n % 150}" for n in range(900)], "note": "planted"})
    encoder = TableEncoder(ignore="note").fit(frame)
    save(encoder, tmp_path / "encoder.npz")
    with zipfile.ZipFile(tmp_path / "encoder.npz") as archive:
        assert not any(b"planted" in archive.read(name) for name in archive.namelist())
    assert b"planted" not in pickle.dumps(encoder)
    oracle = OneHotEncoder(sparse_output=False).fit_transform(frame[["who"]])
    np.testing.assert_array_equal(load(tmp_path / "encoder.npz").transform(frame), oracle)
    assert encoder.get_feature_names_out()[0] == "who=#0"


@pytest.mark.parametrize("names", [[0, 1], [1, 0], [2020, 2021], ["a", 7]])
def test_names_need_not_be_text(names):
    frame = pd.DataFrame([[1.0, 10.0], [2.0, 30.0]], columns=names)
    encoder = TableEncoder("none").fit(frame)
    for same in (frame[names[::-1]], frame.to_numpy(), frame.to_dict("records")):
        assert encoder.transform(same).tolist() == frame.to_numpy().tolist()
    with pytest.raises(ValueError, match="lacks"):
        encoder.transform(frame.set_axis([names[0], 99], axis=1))
    assert TableEncoder("none", ignore=[names[0]]).fit_transform(frame).tolist() == [[10], [30]]


def test_an_array_ignores_by_position():
    encoder = TableEncoder("none", ignore=1).fit([[1, "x", 3], [4, "y", 6]])
    assert encoder.transform([[7, "z", 9]]).tolist() == [[7, 9]]
    with pytest.raises(ValueError, match="no column 'size' to ignore"):
        TableEncoder(ignore="size").fit([[1, 2]])


def test_the_kind_of_output_is_saved(tmp_path):
    frame = pd.DataFrame({"size": [1.0, 2.0], "colour": ["red", "blue"]})
    encoder = TableEncoder().set_output(transform="pandas").fit(frame)
    save(encoder, tmp_path / "encoder.npz")
    pd.testing.assert_frame_equal(
        load(tmp_path / "encoder.npz").transform(frame), encoder.transform(frame)
    )
