"""A regular package, so that a stray `tests` installed by some dependency cannot shadow it."""
