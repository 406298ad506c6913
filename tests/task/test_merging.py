"""Merging against a dictionary."""

import numpy as np
import pytest

from timedlearn._task import merge_hashed


@pytest.mark.parametrize(("n", "n_distinct"), [(1, 1), (50, 3), (300, 200), (9000, 5000)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_it_is_a_sorted_dictionary(n, n_distinct, is_weighted):
    rng = np.random.default_rng(n)
    hashes = rng.choice(rng.integers(2**64, size=n_distinct, dtype=np.uint64), n)
    labels = rng.choice([0, 1, 3], n)
    weights = rng.integers(3, size=n).astype(float) if is_weighted else np.ones(n)
    sets = {}
    for row in np.flatnonzero(weights):
        sets.setdefault((labels[row], hashes[row]), []).append(row)
    members, member_of = [sets[key] for key in sorted(sets)], np.full(n, -1)
    for number, rows in enumerate(members):
        member_of[rows] = number
    merged = merge_hashed(hashes, labels, weights if is_weighted else None, 5)
    assert merged.ids.tolist() == [rows[0] for rows in members]
    assert merged.weights.tolist() == [weights[rows].sum() for rows in members]
    assert merged.member_of.tolist() == member_of.tolist()
    assert merged.class_starts.tolist() == labels[merged.ids].searchsorted(range(6)).tolist()
