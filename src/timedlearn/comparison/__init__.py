"""Which classifier is best in T seconds? The protocol and statistics of Saito et al. (2015)."""

from timedlearn._task import split_rows
from timedlearn.comparison._compare import compare
from timedlearn.comparison._comparison import Comparison
from timedlearn.comparison._ranking import Recommendation
from timedlearn.comparison._results_file import is_results_file

__all__ = ["Comparison", "Recommendation", "compare", "is_results_file", "split_rows"]
