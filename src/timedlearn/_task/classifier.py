"""What all of this library's classifiers share with scikit-learn's, for labels of any type."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from timedlearn._checks import check_labels, check_weights


class AnyLabelsMixin(ClassifierMixin):
    """scikit-learn's `score` refuses labels that are objects, such as `pandas.cut`'s intervals."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
            The share of the rows, or of their weight, that gets its label.
        """
        predicted = np.asarray(self.predict(X))
        classes, codes = check_labels(y, len(predicted))
        if isinstance(classes[0], str) != isinstance(predicted[0], str):
            raise ValueError(
                f"y has labels such as {classes.tolist()[0]!r}, but the model gives labels such as "
                f"{predicted[:1].tolist()[0]!r}: a mix of text and numbers."
            )
        weights = check_weights(sample_weight, len(codes))
        return float(np.average(predicted == classes[codes], weights=weights))
