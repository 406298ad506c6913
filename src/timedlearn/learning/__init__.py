"""Learn the best classifier that a deadline allows."""

from timedlearn._runtime import DeadlineWarning
from timedlearn.learning._learner import TimedLearner

__all__ = ["DeadlineWarning", "TimedLearner"]
