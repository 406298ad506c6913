"""Which classifier is best in T seconds? The protocol and statistics of Saito et al. (2015)."""

from timedlearn.comparison._compare import compare
from timedlearn.comparison._comparison import Comparison
from timedlearn.comparison._results_file import is_results_file
from timedlearn.comparison._standings import Recommendation

__all__ = ["Comparison", "Recommendation", "compare", "is_results_file"]
