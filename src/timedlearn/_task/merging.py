"""The SVMs import this name from here."""

from timedlearn._task.repeats import merge_hashed as merge_hashed
