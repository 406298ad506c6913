"""Free text as hashed counts of words and of pairs of words (Weinberger et al. 2009).

All texts are joined into one array of bytes, and a word's hash is made of its first and last eight
bytes, so no Python code runs for each word. Saved models depend on the hash: never change it.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

_BITS = 18
N_BUCKETS = 2**_BITS

_IN_WORD = np.array([byte > 127 or chr(byte).isalnum() for byte in range(256)])
_FIRST_EAST_ASIAN, _LAST_EAST_ASIAN = 0xE3, 0xED  # lead bytes of scripts that have no spaces
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
_MASKS = np.array([2 ** (8 * length) - 1 for length in range(9)], np.uint64)
LONGEST_TEXT = 20_000  # characters; the rest of a cell is not read


def count_words(texts: Sequence[str]) -> sparse.csr_array:
    """Return a row for each text, with an entry of 1 for each word and pair; repeats add up."""
    encoded = [text[:LONGEST_TEXT].lower().encode(errors="replace") for text in texts]
    content = np.frombuffer(b" ".join([b"", *encoded, bytes(8)]), np.uint8)
    in_word = _IN_WORD.take(content)
    stands_alone = (content >= _FIRST_EAST_ASIAN) & (content <= _LAST_EAST_ASIAN)
    is_cut = (in_word[1:] != in_word[:-1]) | stands_alone[1:]
    starts = np.flatnonzero(is_cut & in_word[1:]) + 1
    lengths = np.flatnonzero(is_cut & in_word[:-1]) + 1 - starts

    eights = np.ndarray(len(content) - 7, "<u8", content, strides=1)
    mask = _MASKS.take(np.minimum(lengths, 8))
    heads, tails = eights[starts] & mask, eights[starts + np.maximum(lengths - 8, 0)] & mask
    words = heads * _MIXERS[0] + tails * _MIXERS[1]
    words ^= words >> np.uint64(32)

    text_starts = np.cumsum([0, *(len(text) + 1 for text in encoded)])
    bounds = np.searchsorted(starts, text_starts)
    before = np.concatenate([np.ones(1, np.uint64), words])
    before[bounds] = 1  # a text's first word pairs with the start
    hashes = np.stack([words, before[:-1] * _MIXERS[0] + words], axis=1).ravel() * _MIXERS[2]
    buckets = (hashes >> np.uint64(64 - _BITS)).astype(np.int32)
    ones = np.ones(len(buckets), np.float32)
    return sparse.csr_array((ones, buckets, 2 * bounds), (len(texts), N_BUCKETS))
