"""`read_dataset` against `pandas.read_csv`, on Covertype written as CSV. The floor is 3x."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bench.support import best_time
from tests.support import shared_folder
from timedlearn import read_dataset

SPECIES = np.array(["spruce", "pine", "ponderosa", "willow", "aspen", "douglas", "krummholz"])
FORMS = ["whole numbers", "semicolons", "trailing separators", "units"]


def write_covertype(form, path):
    """Return the numbers and labels in the file, and the settings that pandas needs to read it."""
    with np.load(shared_folder() / "data" / "tables" / "covertype.npz") as file:
        X, y = file["X"], file["y"].astype(int)
    frame = pd.DataFrame(X.astype(int)).add_prefix("x")
    if form != "whole numbers":
        measured = frame.iloc[:, :10]
        frame[measured.columns] = ((measured - measured.mean()) / measured.std()).round(4)
        y = SPECIES[np.unique(y, return_inverse=True)[1]]
    X = frame.to_numpy(float)
    if form == "units":  # a price that differs in nearly every row, and a percentage
        X[:, 0], X[:, 1] = (
            np.random.default_rng(0).integers(10**7, size=len(X)) / 100,
            X[:, 1] / 100,
        )
        frame["x0"], frame["x1"] = (
            [f"${price:,.2f}" for price in X[:, 0]],
            frame["x1"].astype(str) + "%",
        )
    table = pl.from_pandas(frame.assign(cover=y))  # Polars writes it many times as fast
    if form == "semicolons":
        table.write_csv(path, separator=";", decimal_comma=True, line_terminator="\r\n")
        return X, y, {"sep": ";", "decimal": ","}
    table.write_csv(path, line_terminator=",\n" if form == "trailing separators" else "\n")
    return X, y, {}


@pytest.mark.filterwarnings("ignore::timedlearn.io.DataWarning")
@pytest.mark.parametrize("form", FORMS)
def test_covertype_as_csv(form, tmp_path, benchmark, record):
    path = tmp_path / "covertype.csv"
    X, y, settings = write_covertype(form, path)
    found, labels = benchmark.pedantic(read_dataset, (path,), rounds=1)
    np.testing.assert_allclose(found[:, 1], X[:, 1], rtol=1e-15)  # dividing by 100 rounds again
    assert np.array_equal(np.delete(found, 1, 1), np.delete(X, 1, 1))
    assert np.array_equal(labels, y)
    del X, found
    readers = (lambda: read_dataset(path), lambda: pd.read_csv(path, **settings))
    ours, peer = np.min([[best_time(read, 1) for read in readers] for _ in range(2)], axis=0)
    record(
        "Reading Covertype as CSV, seconds",
        form=form,
        MB=round(path.stat().st_size / 1e6),
        read_dataset=ours,
        pandas=peer,
        ratio=ours / peer,
        floor=3,
    )
