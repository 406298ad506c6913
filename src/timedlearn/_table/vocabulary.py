"""The known values of a category, as words or as salted hashes of them.

A word is found exactly, or else as the one entry that is alike when letter case, spacing and
leading zeros do not count. Hashes keep a list of customers out of a saved model. They do not stop
someone who holds the model from testing whether a word that they guess is among them.
"""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_integer, check_stored
from timedlearn._runtime import checkpoint, unhurried
from timedlearn._table.words import folded

_WORDS_AT_ONCE = 512


class Vocabulary:
    """Each of the `words` has its position as its code."""

    words: list[str] | None

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self._size = len(self.words)
        self._exact = {word: n for n, word in enumerate(self.words)}

    def __len__(self) -> int:
        return self._size

    def position(self, word: str) -> int:
        """Return a word's code, or -1."""
        code = self._exact.get(word)
        return self._alike.get(_loose(word), -1) if code is None else code

    def positions(self, words: Sequence[str]) -> NDArray[np.int32]:
        codes = np.empty(len(words), np.int32)
        for start in range(0, len(words), _WORDS_AT_ONCE):
            if start:
                checkpoint()
            piece = slice(start, start + _WORDS_AT_ONCE)
            codes[piece] = list(map(self.position, words[piece]))
        return codes

    @cached_property
    def _alike(self) -> dict[str, int]:
        alike: dict[str, int] = {}
        for n, word in enumerate(map(_loose, self._exact)):
            alike[word] = -1 if word in alike else n
        return alike

    def export(self) -> dict[str, Any]:
        return {"words": self.words}

    @staticmethod
    def restore(state: dict[str, Any]) -> "Vocabulary":
        if "words" not in state:
            return HashedVocabulary(state)
        words = state["words"]
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise ValueError("The stored categories are not text.")
        return Vocabulary(words)


class HashedVocabulary(Vocabulary):
    """Holds a hash of each word, in the order of their codes, and then of other ways to spell it.

    Saved models depend on the hash: never change it.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        check_integer("A stored vocabulary's size", state["size"], least=0)
        self.words, self._size, self._state = None, state["size"], state
        hashes = check_stored(state, "hashes", "u", (None,))
        others = check_stored(state, "codes", "i", (len(hashes) - len(self),), -1, len(self) - 1)
        self._hasher = _hasher(check_stored(state, "salt", "u", (16,)).astype(np.uint8).tobytes())
        keys = hashes.astype("<u8").view("V8").tolist()
        self._codes = dict(
            zip(keys, itertools.chain(range(len(self)), others.tolist()), strict=True)
        )

    @classmethod
    def of(cls, words: list[str]) -> Self:
        # A salt that comes from the words is one for each list, and lets a fit be repeated.
        salt = hashlib.blake2b(_bytes("\0".join(words)), digest_size=16).digest()
        hasher, hashes = _hasher(salt), []
        alike: dict[str, int] = {}
        for start in range(0, len(words), _WORDS_AT_ONCE):
            checkpoint()
            for n, word in enumerate(words[start : start + _WORDS_AT_ONCE], start):
                hashes.append(_digest(hasher, word))
                key = _loose(word)
                alike[key] = -1 if key in alike else n
        codes = []
        for step, (key, n) in enumerate(alike.items()):
            if n < 0 or key != words[n]:
                hashes.append(_digest(hasher, f"\0{key}"))
                codes.append(n)
            if not step % _WORDS_AT_ONCE:
                checkpoint()
        state = {"size": len(words), "salt": np.frombuffer(salt, np.uint8)}
        every = np.frombuffer(b"".join(hashes), "<u8")
        return cls(state | {"hashes": every, "codes": np.array(codes, np.int32)})

    def position(self, word: str) -> int:
        find, hasher = self._codes.get, self._hasher
        code = find(_digest(hasher, word))
        if code is None:
            key = _loose(word)
            code = find(_digest(hasher, f"\0{key}")) if len(self._codes) > self._size else None
            if code is None:
                return -1 if key == word else find(_digest(hasher, key), -1)
        return code

    def export(self) -> dict[str, Any]:
        return self._state

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._state,)


class HiddenVocabulary(Vocabulary):
    """Has its words only in this process: a file or a pickle gets a `HashedVocabulary`.

    Hashing takes longer than all else that a fit does with a many-valued category.
    """

    def __init__(self, words: list[str]) -> None:
        super().__init__(words)
        self.words, self._hidden = None, words

    @cached_property
    def _hashed(self) -> HashedVocabulary:
        with unhurried():
            return HashedVocabulary.of(self._hidden)

    def export(self) -> dict[str, Any]:
        return self._hashed.export()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._hashed.__reduce__()


def _loose(word: str) -> str:
    word = folded(word)
    return word.lstrip("0") or "0" if word.isdigit() else word


def _bytes(word: str) -> bytes:
    return word.encode(errors="surrogatepass")


def _hasher(salt: bytes) -> Any:
    return hashlib.blake2b(digest_size=8, salt=salt)


def _digest(hasher: Any, word: str) -> bytes:
    own = hasher.copy()
    own.update(_bytes(word))
    return own.digest()
