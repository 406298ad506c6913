"""Files of every format version still load, and give the answers recorded when they were saved.

Never regenerate a folder: a new version gets a new one. The models were fitted on synthetic rows.
The SVM presets of version 1 hold an estimator of scikit-learn 1.9; the others hold no foreign one.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from timedlearn import load
from timedlearn.io._models.archive import VERSION


@pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_kept_files_give_their_answers(version):
    folder = Path(__file__).parent / f"version-{version}"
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
