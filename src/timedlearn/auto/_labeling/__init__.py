"""Teach a table label by label."""

from timedlearn.auto._labeling.labeler import Labeler

__all__ = ["Labeler"]
