"""A sample of the learning half on a plane, for the picture of the rows that a trial chose."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.decomposition import PCA

from timedlearn.comparison._study import take_rows

#: How many chosen rows, and how many others, are kept.
_PICTURED_ROWS = 400


def project(X: Any, codes: NDArray[np.int32], support: Any) -> list[list[float]] | None:
    """Place some chosen rows, and some others, on the first two principal components."""
    chosen = np.zeros(len(codes), bool)
    chosen[support] = True
    # The half is shuffled, so its first rows are a random sample.
    shown = np.concatenate([np.flatnonzero(mask)[:_PICTURED_ROWS] for mask in (~chosen, chosen)])
    try:
        places = _numeric_rows(X, shown)
        sample = _numeric_rows(X, np.arange(min(len(codes), _PICTURED_ROWS)))
    except (TypeError, ValueError):  # columns of text have no place on a plane
        return None
    if places.shape[1] > 2:
        # Scaling makes a rare 0/1 feature huge, and its few rows would fill the picture.
        bounds = np.quantile(sample, (0.03, 0.97), axis=0)
        with np.errstate(all="ignore"):  # constant rows have no variance to explain
            plane = PCA(2, random_state=0).fit(sample.clip(*bounds))
        places = np.asarray(plane.transform(places.clip(*bounds)))
    places = np.pad(places, ((0, 0), (0, 2 - places.shape[1])))
    labels = np.where(chosen[shown], codes[shown], -1).tolist()
    return [
        [float(f"{x:.4g}"), float(f"{y:.4g}"), label]
        for (x, y), label in zip(places, labels, strict=True)
    ]


def _numeric_rows(X: Any, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    if sparse.issparse(X):  # it may be far too wide to be dense, so keep its fullest columns
        X = X.tocsr()
        fullest = np.argsort(-np.bincount(X.indices, minlength=X.shape[1]), kind="stable")
        part = X[rows][:, np.sort(fullest[:_PICTURED_ROWS])].toarray()
    else:
        part = take_rows(X, rows)
    return np.nan_to_num(np.asarray(part, np.float64), posinf=0, neginf=0)
