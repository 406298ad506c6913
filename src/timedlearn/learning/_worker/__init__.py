"""Strict mode: the estimator runs in a worker process that can be ended at any moment."""
