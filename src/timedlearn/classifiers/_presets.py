"""Ready classifiers by name, for the command line and for comparisons."""

from typing import Any

import timedlearn
from timedlearn._checks import check_choice

#: The classifiers of Saito et al. (2015).
PAPER_PRESETS = ("opf", "knn", "lsvm", "ksvm")
C_GRID = tuple(2.0**power for power in range(-5, 16, 2))
GAMMA_GRID = tuple(2.0**power for power in range(-15, 4, 2))

_MAKERS = {
    "opf": lambda: timedlearn.OPFClassifier(),
    "knn": lambda: timedlearn.KNNClassifier(n_neighbors=(1, 3, 5)),
    "lsvm": lambda: timedlearn.SVMClassifier(kernel="linear", C=C_GRID),
    "ksvm": lambda: timedlearn.SVMClassifier(C=C_GRID, gamma=GAMMA_GRID),
    "boost": lambda: timedlearn.BoostedTreesClassifier(),
    "trees": lambda: timedlearn.RandomTreesClassifier(),
    "semi-opf": lambda: timedlearn.SemiSupervisedOPFClassifier(),
    "knn-opf": lambda: timedlearn.KNNGraphOPFClassifier(),
}
PRESETS = tuple(_MAKERS)


def preset(name: str) -> Any:
    """Make a classifier by name, unfitted.

    Parameters
    ----------
    name : {"opf", "knn", "lsvm", "ksvm", "boost", "trees", "semi-opf", "knn-opf"}
        The first four are those of Saito et al. (2015): the optimum-path forest; k-NN with k from
        1, 3 and 5 by leave-one-out; a linear SVM with C from 2^-5, 2^-3, ..., 2^15; and a Gaussian
        SVM with those and gamma from 2^-15, ..., 2^3. The SVMs choose by 5-fold cross-validation
        on every fit. The others are boosted trees, random trees, semi-supervised OPF and
        k-NN-graph OPF, with their defaults.

    Returns
    -------
    classifier

    Examples
    --------
    >>> preset("knn")
    KNNClassifier(n_neighbors=(1, 3, 5))
    """
    check_choice("A preset's name", name, PRESETS)
    return _MAKERS[name]()
