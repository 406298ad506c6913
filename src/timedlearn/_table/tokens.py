"""Free text as hashed counts of words and of pairs of words (Weinberger et al. 2009)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._table._native._tokens import N_BUCKETS, hash_words

#: Characters; the rest of a cell is not read.
LONGEST_TEXT = 20_000


def tokens_of(texts: Sequence[str]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the buckets of all texts' words and pairs, and where each text's begin."""
    encoded = [text[:LONGEST_TEXT].lower().encode(errors="replace") for text in texts]
    tokens = np.empty(2 * sum(map(len, encoded)), np.int32)
    bounds = np.empty(len(texts) + 1, np.int64)
    hash_words(encoded, tokens, bounds)
    return tokens[: bounds[-1]], bounds


def count_words(texts: Sequence[str]) -> sparse.csr_array:
    """Return a row for each text, with an entry of 1 for each word and pair; repeats add up."""
    tokens, bounds = tokens_of(texts)
    entries = np.ones(len(tokens), np.float32), tokens.copy(), bounds.astype(np.int32)
    return sparse.csr_array(entries, (len(texts), N_BUCKETS))
