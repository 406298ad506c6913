"""The answers that LibOPF 3.1 gave."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from timedlearn import OPFClassifier

UNTIED = ["cone-torus", "boat", "saturn", "petals", "mpeg7", "ijcnn1", "covertype"]


@pytest.mark.parametrize("algorithm", ["auto", "tree", "brute"])
@pytest.mark.parametrize("name", UNTIED)
def test_labels_prototypes_and_costs_equal_libopf(shared, name, algorithm):
    with np.load(shared / "reference" / f"{name}.npz") as libopf:
        model = OPFClassifier(algorithm=algorithm).fit(libopf["X_train"], libopf["y_train"])
        assert_array_equal(model.predict(libopf["X_test"]), libopf["predicted"])
        assert_array_equal(model.prototype_indices_, np.flatnonzero(libopf["is_prototype"]))
        # LibOPF rounds 1 + d to float32 before its logarithm and factor of 100,000.
        assert_allclose(model.path_costs_, libopf["cost"], rtol=2e-7, atol=0.1)


@pytest.mark.parametrize("name", ["tied-letter", "tied-connect-4"])
def test_accuracy_on_tied_data_keeps_up_with_libopf(shared, name):
    with np.load(shared / "reference" / f"{name}.npz") as libopf:
        model = OPFClassifier().fit(libopf["X_train"], libopf["y_train"])
        theirs = np.mean(libopf["predicted"] == libopf["y_test"])
        assert model.score(libopf["X_test"], libopf["y_test"]) >= theirs - 0.01
