"""Generated features: new columns for the trees, made from those that the table has."""

from timedlearn.auto._generated_crosses import Crosses
from timedlearn.auto._generated_pairs import Pairs

__all__ = ["Crosses", "Pairs"]
