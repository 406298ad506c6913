"""Files of every format version still load, and give the answers recorded when they were saved.

Never regenerate a folder: a new version gets a new one. The models were fitted on synthetic rows.
`version-1` is from the first release of that format, whose SVM presets hold an estimator of
scikit-learn 1.9. `version-1-last` was written by commit 288a9d9, the last, with `keep.py`.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.io.keep import answers_of
from timedlearn import load, save

HERE = Path(__file__).parent
KEPT = sorted(
    path for folder in ("version-1-last", "version-2") for path in HERE.glob(f"{folder}/*.npz")
)


@cache
def recorded(folder):
    return json.loads((folder / "answers.json").read_text())


@pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_first_files_give_their_answers():
    folder = HERE / "version-1"
    answers = json.loads((folder / "answers.json").read_text())
    assert set(answers) == {path.stem for path in folder.glob("*.npz")}
    for name, expected in answers.items():
        model, queries = load(folder / f"{name}.npz"), pd.DataFrame(expected["queries"])
        assert model.predict(queries).tolist() == expected["labels"], name
        for key, method in (("probabilities", "predict_proba"), ("margins", "decision_function")):
            if key in expected:
                found = getattr(model, method)(queries)
                np.testing.assert_allclose(found, expected[key], atol=1e-6, err_msg=name)
        if "best_params" in expected:
            assert model.best_params_ == expected["best_params"], name


@pytest.mark.filterwarnings("ignore")  # the new rows have unknown values
@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_kept_files_give_their_answers_also_when_saved_again(path, tmp_path):
    save(load(path), tmp_path / "again.npz")
    for file in (path, tmp_path / "again.npz"):
        found = answers_of(path.stem, file)
        for key, expected in recorded(path.parent)[path.stem].items():
            if np.asarray(expected).dtype.kind == "f":
                np.testing.assert_allclose(found[key], expected, 1e-5, 1e-5, err_msg=key)
            else:
                assert found[key] == expected, key


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "path", [path for path in KEPT if path.stem in ("auto-blend", "auto-baseline")]
)
def test_a_kept_model_still_writes_its_report(path, tmp_path):
    load(path).report(tmp_path / "report.html")
    assert "baseline" in (tmp_path / "report.html").read_text("utf-8")
