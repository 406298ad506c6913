"""Give it a table and a time, and get the best model.

`AutoClassifier` is public. The rest is for code that exports a fitted one, or reads an old one.
"""

from timedlearn.auto._blend import Blend, Member, Model
from timedlearn.auto._classifier import AutoClassifier
from timedlearn.auto._fitted import Fitted
from timedlearn.auto._generated import Crosses, Pairs
from timedlearn.auto._importances import Examples, importances_of_examples
from timedlearn.auto._summaries import summarise

__all__ = [
    "AutoClassifier",
    "Blend",
    "Crosses",
    "Examples",
    "Fitted",
    "Member",
    "Model",
    "Pairs",
    "importances_of_examples",
    "summarise",
]
